#pragma once

#include "formats/image/decoder.h"
#include "formats/video/ffmpeg.h"

namespace brume::video {

// Turns the frames of one clip into framed sRGB pictures.
class Painter {
 public:
  explicit Painter(const Framing& framing) : framing_(framing) {}

  // Fills [height, width, 3]. The frame's tags are changed.
  void paint(AVFrame& frame, image::Header header, std::span<std::uint8_t> levels);

 private:
  Framing framing_;
  Owned<SwsContext> scaler_ = new_scaler();
};

}  // namespace brume::video
