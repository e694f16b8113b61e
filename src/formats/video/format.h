#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// What the outermost structure of a file tells.
namespace brume::video {

enum class Format : std::uint8_t { Mp4, Matroska, Avi, Gif };  // MOV is read as MP4, and WebM as Matroska

[[nodiscard]] std::optional<Format> format_of(std::string_view bytes);

// Refuses a file that has none of them, or is shorter than it says. FFmpeg would play what is left.
[[nodiscard]] Format checked_format(std::string_view bytes);

}  // namespace brume::video
