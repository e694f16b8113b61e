#include "jobs/media_files.h"

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "storage/http.h"
#include "storage/retry.h"
#include "storage/storage.h"

namespace brume {
namespace {

constexpr Index kLargestPicture = Index{1} << 30;  // bytes

bool is_mp4(const Path& file) { return lower_case(file.extension().native()) == ".mp4"; }

// Messages give only the host, since the rest may be signed.
std::string download(const std::string& url, const std::string& key) {
  http::Retry retry = http::Retry::from_environment();
  retry.attempts = 3;  // someone is waiting, and the address may just be mistyped
  http::Response response;
  retry.run(key, [&] { response = http::send({.url = url}); });
  if (!response.ok())
    fail<InputError>("Cannot fetch {}: {} answered with status {}.", key, http::host_of(url),
                     response.status);
  return response.body;
}

}  // namespace

Array NamedPicture::read(const Options& options, ImageSize size, bool is_fixed, Index unit) const {
  const bool is_on_web = !http::host_of(address).empty();
  const std::string name = is_on_web ? "The picture at " + key : address;
  const std::string bytes =
      is_on_web ? download(address, key)
                : Storage(options.hf_access_token.value_or("")).read(expand_tilde(address), kLargestPicture);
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
