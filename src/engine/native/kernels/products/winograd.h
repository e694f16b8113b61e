#pragma once

#include <cstddef>

#include "base/shape.h"

// 3x3 convolution with a stride of 1, in float32, by Winograd's F(4x4, 3x3): 36 products for each tile of 16
// pixels, instead of 144. Its rounding error is about 1e-6. Weights are transformed as they are needed, in
// the cache, because transformed they are four times as large.
namespace brume::kernels {

struct Images {
  Index batch, height, width, channels;
};

struct WinogradForm {
  static constexpr Index kChannelUnit = 16;  // both counts of channels are multiples of this

  Images input;
  Images output;
  Index pad_top, pad_left;
  DType weight_type;
  bool adjoint = false;  // gives the input's gradient: the kernel is flipped, and its channels are swapped

  // The tiles are taken in chunks.
  Index tiles = 0;
  Index chunk = 0;
  Index chunks = 0;
  Index parts = 1;  // of the weights' gradient, each from its own chunks

  void divide(Index threads, bool for_weights);
  [[nodiscard]] Index workspace() const;  // floats for each thread
};

void winograd(const WinogradForm& form, const float* x, const std::byte* weights, const float* bias, float* y,
              float* workspace);

// The gradient is [parts, out, 3, 3, in]. With more than one chunk it must be float32.
void winograd_weight_gradient(const WinogradForm& form, const float* x, const float* dy, std::byte* gradient,
                              float* workspace);

}  // namespace brume::kernels
