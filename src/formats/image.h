#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/array.h"
#include "base/files.h"

// Image files. Pixels are sRGB float32 [height, width, 3] in [-1, 1]. Every function may be called from many
// threads, and each call works on one core.
namespace brume {

// An image is scaled until it covers height x width, and the excess is cut off.
struct Framing {
  Index height = 0;
  Index width = 0;
  double crop = 0.5;  // 0 keeps the top or the left, 1 the bottom or the right
  bool flip = false;  // mirrors left and right, after cropping
};

struct ImageSize {
  Index height = 0;
  Index width = 0;

  auto operator<=>(const ImageSize&) const = default;
};

// Where a framed picture lies in its original.
struct Geometry {
  ImageSize original;
  Index top = 0;  // these two are in the original as it was scaled and mirrored
  Index left = 0;
  ImageSize framed = original;
};
[[nodiscard]] Geometry geometry_of(ImageSize original, const Framing& framing);

inline constexpr Index kMostImagePixels = 250'000'000;
inline constexpr Index kLongestImageSide = 100'000;

[[nodiscard]] constexpr bool is_within_limits(ImageSize size) {
  return size.height <= kLongestImageSide && size.width <= kLongestImageSide &&
         size.height * size.width <= kMostImagePixels;
}

// Whether the extension, in any case, is one that images have. Decoding goes by content alone.
[[nodiscard]] bool has_image_extension(const Path& file);

struct ImageFacts {
  ImageSize size;  // upright
  bool has_alpha = false;
};

// These take the contents of a JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP file. An InputError, which
// starts with `name`, says that it is damaged, of another format, or is past the limits above.
[[nodiscard]] ImageFacts inspect_image(std::string_view bytes, const std::string& name);  // reads the header
// Throws what decode_image would, for less work.
ImageFacts check_image(std::string_view bytes, const std::string& name);
// U8 [height, width, 3]: upright, in sRGB, and flattened on white.
[[nodiscard]] Array decode_image(std::string_view bytes, const std::string& name, const Framing& framing);
// U8 [height, width]: 255 if it has none.
[[nodiscard]] Array decode_alpha(std::string_view bytes, const std::string& name, const Framing& framing);
// U8 [height, width]: the brightness, times the alpha if it has one.
[[nodiscard]] Array decode_mask(std::string_view bytes, const std::string& name, const Framing& framing);

// U8 of any shape -> float32 in [-1, 1].
[[nodiscard]] Array to_signed_unit(const Array& bytes);

// Writes atomically, in the format of the extension: .png, .jpg, .jpeg or .webp.
void write_image(const Path& file, const Array& pixels);
void check_image_name(const Path& file);  // an InputError if the extension is another

// A contact sheet of equal-sized pictures, each above its label. Tiny pictures are enlarged.
[[nodiscard]] Array labelled_grid(std::span<const Array> pictures, std::span<const std::string> labels);

}  // namespace brume
