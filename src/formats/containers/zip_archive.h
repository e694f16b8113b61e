#pragma once

#include <optional>

#include "base/array.h"
#include "base/files.h"

namespace brume {

// A zip file. An InputError names it if it is damaged. Cheap to copy, and safe to use from many threads.
class ZipArchive {
 public:
  explicit ZipArchive(const Path& file);

  [[nodiscard]] std::string first_name() const;
  [[nodiscard]] std::optional<Index> size_of(const std::string& entry) const;  // nothing if it is absent

  // The elements at `offset` in an entry, which must hold them: mapped, unless the entry is compressed.
  [[nodiscard]] Array read(const std::string& entry, Index offset, const TensorType& type) const;

 private:
  struct Opened;
  std::shared_ptr<Opened> opened_;
};

}  // namespace brume
