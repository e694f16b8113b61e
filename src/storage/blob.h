#pragma once

#include <string>

#include "base/files.h"

namespace brume {

// One version of a file's contents, as the Hub describes it.
struct Blob {
  // The SHA-256 of a large file, or Git's SHA-1 of a small one. Mirrors also use the plain SHA-1, or a tag
  // that is no hash and leaves only the size to check.
  std::string etag;
  Index size = 0;

  [[nodiscard]] bool is_held_by(const Path& file) const;
};

[[nodiscard]] bool is_hexadecimal(std::string_view text, std::size_t digits);

}  // namespace brume
