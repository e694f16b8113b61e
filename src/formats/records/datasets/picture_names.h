#pragma once

#include <string_view>

// Pictures that cannot be decoded, told by their names so that they are not left out in silence.
namespace brume {

// Most are TIFF files, in which a decoder would find only a thumbnail.
[[nodiscard]] bool is_camera_raw(std::string_view file);

[[nodiscard]] bool is_unsupported_picture(std::string_view file);  // those too

void warn_of_unsupported_pictures(std::size_t count, std::string_view first);

}  // namespace brume
