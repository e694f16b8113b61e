#pragma once

#include "nn/layers.h"

// The convolutional parts that the UNet and the VAE share.
namespace brume {

inline constexpr ConvOptions kSameSize{.kernel = 3, .pad = 1};

struct ResnetSpec {
  Index groups;
  float epsilon;
  Index time_width = 0;  // 0 without a time embedding
};

struct ResnetBlock {
  Scope at;
  Index in, out;
  ResnetSpec spec;

  GroupNorm norm1{at / "norm1", in, spec.groups, spec.epsilon};
  Conv2d conv1{at / "conv1", in, out, kSameSize};
  std::optional<Linear> time_emb_proj =
      when<Linear>(spec.time_width > 0, at / "time_emb_proj", spec.time_width, out);
  GroupNorm norm2{at / "norm2", out, spec.groups, spec.epsilon};
  Conv2d conv2{at / "conv2", out, out, kSameSize};
  std::optional<Conv2d> conv_shortcut = when<Conv2d>(in != out, at / "conv_shortcut", in, out);

  // x: [batch, height, width, in], time: [batch, time_width]
  Tensor operator()(Tensor x, Tensor time = {}) const;
};

// Repeats each pixel to reach a size that is twice x's, or one less.
[[nodiscard]] Tensor upsample(Tensor x, Index height, Index width);

}  // namespace brume
