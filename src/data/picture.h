#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/digest.h"
#include "formats/video.h"

namespace brume {

struct Picture {
  Array pixels;               // [height, width, 3], or with frames before them: U8, or float32 in [-1, 1]
  std::optional<Array> mask;  // U8 [height, width], if the loss is masked
};

[[nodiscard]] Shape shape_of_pixels(const Framing& framing, Index frames);

// With its last frame shown again until it has so many.
[[nodiscard]] Picture held(Picture picture, Index frames);

struct PictureFacts {
  ImageSize size;
  bool has_alpha = false;
  std::optional<VideoFacts> video;
};

// By its content, or by its name if it is damaged. To a model of still pictures, a GIF is its first frame.
[[nodiscard]] bool holds_video(std::string_view bytes, const Path& file, bool takes_videos);

// The bytes of a sample's files. An InputError says which of them is at fault.
struct PictureFiles {
  std::string name;
  std::string_view image;
  std::string_view mask;  // may be empty
  bool is_video = false;
  std::optional<double> fps;  // unset if the model takes only still pictures

  [[nodiscard]] Digest digest() const { return digest_of(image).with(mask); }

  [[nodiscard]] PictureFacts inspect() const;  // decodes little
  [[nodiscard]] PictureFacts check() const;    // that both can be decoded, apart from a video's frames
  [[nodiscard]] Picture decode(const Framing& framing, Index frames, bool masked) const;
};

}  // namespace brume
