#pragma once

#include <map>

#include "storage/storage.h"

namespace brume::orbax {

inline constexpr auto kManifest = "manifest.ocdbt";  // where a database starts

// The newest version of a database in TensorStore's OCDBT format, which is a B+ tree in a folder of files.
class Database {
 public:
  // Bytes that are in the tree itself, or else a range of a file.
  struct Value {
    std::string held;
    std::shared_ptr<const InputFile> file;
    Index offset = 0;
    Index size = 0;

    [[nodiscard]] std::string read(Index from, Index most) const;  // empty at the end
  };

  // `files` is the folder's listing. An InputError says that the database is damaged.
  Database(const Storage& storage, const std::string& folder, const std::vector<FileInfo>& files);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] const std::map<std::string, Value>& values() const { return values_; }

 private:
  std::string folder_;
  std::map<std::string, Value> values_;
};

}  // namespace brume::orbax
