#pragma once

#include "base/files.h"

namespace brume {

struct FileChecksum {
  Index bytes = 0;
  std::string xxh128;  // as `xxhsum -H2` prints it

  bool operator==(const FileChecksum&) const = default;
};

[[nodiscard]] FileChecksum checksum_of_file(const Path& file);  // an InputError if it cannot be read

}  // namespace brume
