#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

// Text that people typed: captions, and the names of files and columns.
namespace brume {

// Without its byte order mark, and with \n for every line end. An InputError names a file that is not UTF-8.
[[nodiscard]] std::string read_text(const Path& file, Index limit);

// On one line, with single spaces between words and none around them.
[[nodiscard]] std::string single_spaced(std::string_view text);

// The same for names that differ only in letter case, or in how their accents are encoded.
[[nodiscard]] std::string folded(std::string_view name);

}  // namespace brume
