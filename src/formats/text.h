#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

#include "base/shape.h"

// Text that people typed: captions, and the names of files and columns.
namespace brume {

// A text file's bytes as UTF-8, without the byte order mark and with \n for every line end. An InputError
// gives `name` and the line unless they are UTF-8, or UTF-16 with a byte order mark.
[[nodiscard]] std::string decode_text(std::string_view bytes, const std::string& name);

// The steps of that, for files that are read in pieces.
enum class TextEncoding : std::uint8_t { Utf8, Utf16Little, Utf16Big };
[[nodiscard]] TextEncoding encoding_of(std::string_view start);
[[nodiscard]] std::string_view byte_order_mark(TextEncoding encoding);
// The error is the number of lines before the first that is not text.
[[nodiscard]] std::expected<std::string, Index> decode_piece(std::string_view bytes, TextEncoding encoding);

void refuse_rich_text(std::string_view text, const std::string& name);  // an InputError if it is RTF

[[nodiscard]] std::string_view trimmed(std::string_view text);  // of spaces and tabs

// On one line, with single spaces between words and none around them.
[[nodiscard]] std::string single_spaced(std::string_view text);

// The same for names that differ only in letter case, or in how their accents are encoded.
[[nodiscard]] std::string folded(std::string_view name);

}  // namespace brume
