#pragma once

#include <string>

#include "base/array.h"

// From pixels to the contents of a file. Other layers include formats/image.h.
namespace brume::image {

// [height, width, 3] in [-1, 1] -> U8, rounded. What is not a number becomes black.
[[nodiscard]] Array to_levels(const Array& pixels);

// These take U8 [height, width, 3], and write no metadata.
[[nodiscard]] std::string encode_jpeg(const Array& levels);
[[nodiscard]] std::string encode_png(const Array& levels);
[[nodiscard]] std::string encode_webp(const Array& levels);

}  // namespace brume::image
