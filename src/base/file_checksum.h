#pragma once

#include "base/files.h"

namespace brume {

struct FileChecksum {
  Index bytes = 0;
  std::string xxh128;  // as `xxhsum -H2` prints it

  bool operator==(const FileChecksum&) const = default;
};

// An InputError if it cannot be opened. Of a file with a part that cannot be read, only the bytes before it
// count.
[[nodiscard]] FileChecksum checksum_of_file(const Path& file);

}  // namespace brume
