#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "models/resnet.h"

// The blocks of Wan's VAE. Throughout, x is a chunk of a clip: [batch, frames, height, width, channels].
namespace brume::wan {

// The last frames that each convolution over time has seen. They ask in the same order in every chunk.
class Past {
 public:
  explicit Past(Tensors caches) : given_(std::move(caches)) {}

  [[nodiscard]] bool is_empty() const { return given_.empty(); }  // in a clip's first chunk

  // Applies `layer` to x behind the `count` frames that came before it, which are zeros before a clip. The
  // last `count` of them all are kept for the next chunk.
  Tensor extend(Tensor x, Index count, const std::function<Tensor(Tensor)>& layer);
  void keep_zeros(Tensor like, Index count);  // in place of extend(), where the first chunk does not count

  [[nodiscard]] const Tensors& kept() const { return kept_; }

 private:
  Tensors given_;
  Tensors kept_;
};

// Each frame of the result sees its own and the two before it.
struct CausalConv {
  Scope at;
  Index in, out;
  Index side = 3;

  Conv conv{at, in, out, {3, side, side}};

  Tensor operator()(Tensor x, Past& past) const;
};

// Of each pixel's channels. Its weight is stored with an axis of size 1 for each that it is repeated along.
[[nodiscard]] RmsNorm pixel_norm(const Scope& at, Index channels, Index repeated_axes = 3);

struct ResidualBlock {
  Scope at;
  Index in, out;

  RmsNorm norm1 = pixel_norm(at / "norm1", in);
  CausalConv conv1{at / "conv1", in, out};
  RmsNorm norm2 = pixel_norm(at / "norm2", out);
  CausalConv conv2{at / "conv2", out, out};
  std::optional<Conv> conv_shortcut = when<Conv>(in != out, at / "conv_shortcut", in, out, Shape{1, 1, 1});

  Tensor operator()(Tensor x, Past& past) const;
};

// Within each frame, with one head.
struct FrameAttention {
  Scope at;
  Index width;

  RmsNorm norm = pixel_norm(at / "norm", width, 2);
  Conv2d to_qkv{at / "to_qkv", width, 3 * width};
  Conv2d proj{at / "proj", width, width};

  Tensor operator()(Tensor x) const;
};

struct Middle {
  Scope at;
  Index width;

  ResidualBlock first{at / "resnets.0", width, width};
  FrameAttention attention{at / "attentions.0", width};
  ResidualBlock second{at / "resnets.1", width, width};

  Tensor operator()(Tensor x, Past& past) const { return second(attention(first(x, past)), past); }
};

// Halves the height and the width, and perhaps the frames after a clip's first.
struct Downsampler {
  Scope at;
  Index width;
  bool in_time;

  Conv2d conv{at / "resample.1", width, width, {.kernel = 3, .stride = 2, .pad_after = 1}};
  std::optional<Conv> time_conv = when<Conv>(in_time, at / "time_conv", width, width, Shape{3, 1, 1});

  Tensor operator()(Tensor x, Past& past) const;
};

// Doubles them, and halves the channels.
struct Upsampler {
  Scope at;
  Index width;
  bool in_time;

  std::optional<CausalConv> time_conv = when<CausalConv>(in_time, at / "time_conv", width, 2 * width, 1);
  Conv2d conv{at / "resample.1", width, width / 2, kSameSize};

  Tensor operator()(Tensor x, Past& past) const;
};

}  // namespace brume::wan
