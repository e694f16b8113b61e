// Images by their file names.
#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "formats/image.h"
#include "formats/image/encode.h"

namespace brume {
namespace {

std::string lower_case_extension(const Path& file) { return lower_case(file.extension().native()); }

}  // namespace

bool has_image_extension(const Path& file) {
  // The last cannot be read. It is here so that such files are reported rather than passed over.
  constexpr auto kExtensions =
      std::to_array<std::string_view>({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif",
                                       ".avif", ".tif", ".tiff", ".gif", ".bmp", ".jxl"});
  return std::ranges::contains(kExtensions, lower_case_extension(file));
}

void check_image_name(const Path& file) {
  if (!std::ranges::contains(std::array{".png", ".jpg", ".jpeg", ".webp"}, lower_case_extension(file)))
    fail<InputError>("Cannot write {}: end its name in .png, .jpg or .webp.", file.string());
}

void write_image(const Path& file, const Array& pixels) {
  check_image_name(file);
  const std::string extension = lower_case_extension(file);
  const auto lossy = extension == ".webp" ? image::encode_webp : image::encode_jpeg;
  write_file(file, (extension == ".png" ? image::encode_png : lossy)(image::to_levels(pixels)));
}

}  // namespace brume
