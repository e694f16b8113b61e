#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/files.h"

namespace brume {

// The files below a folder, less hidden ones and those that operating systems leave. Links are followed.
class FolderListing {
 public:
  // An InputError names a folder that cannot be read.
  FolderListing(const Path& folder, const std::vector<Path>& excluded);

  // Each starts with the folder's own path. They are sorted by their bytes.
  [[nodiscard]] const std::vector<std::string>& files() const { return files_; }

  // The file of this name, or else one that Windows or macOS would take for it.
  [[nodiscard]] std::optional<std::string> find(const std::string& file) const;

 private:
  std::vector<std::string> files_;
  std::unordered_map<std::string, Index> by_folded_name_;
};

}  // namespace brume
