#pragma once

#include "engine/native/kernels/products/winograd.h"

// Convolution of clips with a 3x3x3 or 1x3x3 kernel and a stride of 1, by Winograd's method along time too:
// F(4x4x4, 3x3x3) takes 216 products for 64 results, instead of 1,728. It computes in float32, whatever the
// types. Clips have far more pixels than weights, so those are transformed once, ahead.
namespace brume::kernels {

struct ClipWinogradForm {
  static constexpr Index kChannelUnit = 16;  // the input's channels are a multiple of this

  WinogradForm image;    // of one frame of each clip
  Index earlier_frames;  // that come before the input's, and lie elsewhere
  Index input_frames, output_frames;
  Index kernel_frames;  // 1 or 3
  Index pad_front;
  DType input_type, output_type;
  Index threads;

  // A tile is 4x4 pixels of a group of frames.
  [[nodiscard]] Index group() const;
  [[nodiscard]] Index taps() const;  // the last ones along time, leaving out those that meet only padding
  [[nodiscard]] Index points() const { return 36 * (group() + taps() - 1); }
  [[nodiscard]] Index groups() const { return ceil_div(output_frames, group()); }
  [[nodiscard]] Index tiles_in_frame() const {
    return ceil_div(image.output.height, 4) * ceil_div(image.output.width, 4);
  }
  [[nodiscard]] Index tiles() const { return image.output.batch * groups() * tiles_in_frame(); }
  [[nodiscard]] Index chunk() const;  // the tiles of one task

  [[nodiscard]] Index padded_outputs() const { return round_up(image.output.channels, kChannelUnit); }
  // Of one point, with a cache line more so that points spread over the cache's sets.
  [[nodiscard]] Index kernel_floats() const { return image.input.channels * padded_outputs() + 16; }
  [[nodiscard]] Index plane_floats() const;
  // In floats: the transformed weights, then each thread's planes, one for each point and a spare.
  [[nodiscard]] Index workspace() const {
    return points() * kernel_floats() + threads * (points() + 1) * plane_floats();
  }
};

struct ClipWinogradOperands {
  const std::byte* earlier;
  const std::byte* x;
  const std::byte* weights;
  const float* bias;  // or null
  std::byte* y;
  float* workspace;
};

void clip_winograd(const ClipWinogradForm& form, const ClipWinogradOperands& operands);

}  // namespace brume::kernels
