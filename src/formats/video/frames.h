#pragma once

#include "formats/image/decoder.h"
#include "formats/video/container.h"

namespace brume::video {

// Decodes the frames that a file shows, in order, on the calling thread. Damage is refused, not concealed.
class Frames {
 public:
  // With `first_only`, it does not decode ahead to find the order.
  Frames(std::string_view bytes, bool first_only);

  void advance();

  // Of the latest frame, cropped as the container asks.
  [[nodiscard]] AVFrame& frame() { return *frame_; }
  [[nodiscard]] image::Header header() const;

 private:
  void feed();
  void crop();

  Container container_;
  Owned<AVCodecContext> decoder_;
  Owned<AVFrame> frame_ = own(av_frame_alloc());
  bool first_only_;
  bool has_fed_enough_ = false;
  int orientation_ = 1;
};

}  // namespace brume::video
