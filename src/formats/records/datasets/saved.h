#pragma once

#include <map>

#include "formats/records/datasets/file_names.h"

namespace brume::datasets {

// What save_to_disk wrote: one split, or a folder for each. An InputError says that its descriptions are
// damaged. Folders end in a slash.
class SavedDataset {
 public:
  SavedDataset(const Storage& storage, std::string folder) : storage_(&storage), folder_(std::move(folder)) {}

  // The folder of each. Nothing if the dataset has another layout.
  [[nodiscard]] std::optional<std::map<std::string, std::string>> splits() const;

  // Those of one split, in order. `present` is its folder's listing.
  [[nodiscard]] Files files(const std::string& folder, const Files& present) const;

 private:
  [[noreturn]] void damaged() const;

  const Storage* storage_;
  std::string folder_;
};

}  // namespace brume::datasets
