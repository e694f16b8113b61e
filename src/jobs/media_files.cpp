#include "jobs/media_files.h"

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/error.h"

namespace brume {
namespace {

constexpr Index kLargestPicture = Index{1} << 30;  // bytes

bool is_mp4(const Path& file) { return lower_case(file.extension().native()) == ".mp4"; }

}  // namespace

Array read_picture(const NamedFile& file, const Options& options, ImageSize size, bool is_fixed, Index unit) {
  const std::string name = file.name();
  const std::string bytes = file.read(options, kLargestPicture);
  if (!is_fixed) {
    const ImageSize own = inspect_image(bytes, name).size;
    const double scale = std::sqrt(static_cast<double>(size.height * size.width) /
                                   static_cast<double>(own.height * own.width));
    const auto side = [&](Index pixels) {
      return std::max<Index>(std::lround(scale * static_cast<double>(pixels)) / unit, 1) * unit;
    };
    size = {side(own.height), side(own.width)};
  }
  return decode_image(bytes, name, {size.height, size.width});
}

std::string extension_for(Index frames) { return frames > 1 ? ".mp4" : ".png"; }

void check_sample_name(const Path& file, Index frames) {
  if (is_mp4(file)) return;
  if (frames > 1)
    fail<InputError>("Cannot write {} frames to {}: end its name in .mp4, or set num_frames=1.", frames,
                     file.string());
  check_image_name(file);
}

void write_sample(const Path& file, const Array& pixels, double fps) {
  Shape shape = pixels.shape();
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  const Array clip = pixels.reshape(shape);
  is_mp4(file) ? write_video(file, clip, fps) : write_image(file, clip.row(0));
}

}  // namespace brume
