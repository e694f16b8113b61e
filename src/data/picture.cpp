#include "data/picture.h"

#include <algorithm>

#include "base/error.h"
#include "data/buckets.h"
#include "formats/records/record.h"

namespace brume {
namespace {

std::string mask_name(const PictureFiles& files) { return "The mask of " + files.name; }

// A mask may have been saved at another size, but one of another shape is not of this image.
void require_same_shape(const PictureFiles& files, ImageSize image, ImageSize mask) {
  if (shape_distance(image, mask) < 0.02) return;
  fail<InputError>("{} has {} x {} pixels, but its mask has {} x {}.", files.name, image.width, image.height,
                   mask.width, mask.height);
}

double rate_for(const PictureFiles& video) {
  if (!video.fps) fail<InputError>("{} is a video. {}", video.name, kTakesNoVideos);
  return *video.fps;
}

}  // namespace

Shape shape_of_pixels(const Framing& framing, Index frames) {
  if (frames == 1) return {framing.height, framing.width, 3};
  return {frames, framing.height, framing.width, 3};
}

Picture held(Picture picture, Index frames) {
  const Array& pixels = picture.pixels;
  const bool is_still = pixels.shape().size() == 3;
  const Index present = is_still ? 1 : pixels.shape()[0];
  if (present == frames) return picture;
  std::vector<Array> shown(frames);
  for (Index i = 0; i < frames; ++i) shown[i] = is_still ? pixels : pixels.row(std::min(i, present - 1));
  return {stack(shown), picture.mask};
}

bool holds_video(std::string_view bytes, const Path& file, bool takes_videos) {
  if (!takes_videos && bytes.starts_with("GIF8")) return false;
  return is_video(bytes) || has_video_extension(file);
}

PictureFacts PictureFiles::inspect() const {
  if (!is_video) return {inspect_image(image, name).size};
  const VideoFacts video = inspect_video(image, name);
  return {.size = video.size, .video = video};
}

PictureFacts PictureFiles::check() const {
  PictureFacts facts;
  if (is_video) {
    rate_for(*this);
    facts = inspect();
  } else {
    const ImageFacts still = check_image(image, name);
    facts = {still.size, still.has_alpha};
  }
  if (!mask.empty()) require_same_shape(*this, facts.size, check_image(mask, mask_name(*this)).size);
  return facts;
}

Picture PictureFiles::decode(const Framing& framing, Index frames, bool masked) const {
  const Array pixels = is_video ? decode_video(image, name, framing, frames, rate_for(*this))
                                      .reshape(shape_of_pixels(framing, frames))
                                : decode_image(image, name, framing);
  if (!masked) return {pixels};
  if (mask.empty() && !is_video) return {pixels, decode_alpha(image, name, framing)};
  if (mask.empty())
    return {pixels, Array::of({framing.height, framing.width},
                              std::vector<std::uint8_t>(framing.height * framing.width, 255))};
  require_same_shape(*this, inspect().size, inspect_image(mask, mask_name(*this)).size);
  const Array weights = decode_mask(mask, mask_name(*this), framing);
  // Segmentation tools save the labels 0 and 1, which look black.
  if (const std::span values = weights.values<std::uint8_t>(); std::ranges::max(values) == 1)
    for (std::uint8_t& value : values) value *= 255;
  return {pixels, weights};
}

}  // namespace brume
