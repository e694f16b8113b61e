#include "models/wan_vae_blocks.h"

namespace brume::wan {
namespace {

Tensor zero_frames(Tensor like, Index count) {
  TensorType type = like.type();
  type.shape[1] = count;
  return like.graph().fill(0, type);
}

// `layer` takes and gives [pictures, height, width, channels].
Tensor frame_by_frame(Tensor x, const auto& layer) {
  const Tensor y = layer(x.reshape({-1, x.dim(2), x.dim(3), x.dim(4)}));
  return y.reshape({x.dim(0), x.dim(1), y.dim(1), y.dim(2), y.dim(3)});
}

}  // namespace

Tensor Past::extend(Tensor x, Index count, const std::function<Tensor(Tensor)>& layer) {
  const Tensor all = concat({is_empty() ? zero_frames(x, count) : given_.at(kept_.size()), x}, 1);
  const Tensor y = layer(all);
  // Taken last, and from x, so that an engine can write over the old cache and need not join the two.
  const Tensor source = x.dim(1) >= count ? x : all;
  kept_.push_back(slice(source, 1, source.dim(1) - count, source.dim(1)));
  return y;
}

void Past::keep_zeros(Tensor like, Index count) { kept_.push_back(zero_frames(like, count)); }

Tensor CausalConv::operator()(Tensor x, Past& past) const {
  const Index pad = side / 2;
  return past.extend(x, 2, [&](Tensor extended) {
    // Given the zeros before a clip as padding, an engine can skip their products.
    if (past.is_empty()) return conv(x, {{1, 1, 1}, {2, pad, pad}, {0, pad, pad}});
    return conv(extended, {{1, 1, 1}, {0, pad, pad}, {0, pad, pad}});
  });
}

RmsNorm pixel_norm(const Scope& at, Index channels, Index repeated_axes) {
  constexpr float kLeastLength = 1e-12F;  // as in torch.nn.functional.normalize
  Shape shape(1 + repeated_axes, 1);
  shape[0] = channels;
  return {at.declare("gamma", {.shape = shape, .init = {.value = 1}, .precise = true}),
          kLeastLength * kLeastLength / static_cast<float>(channels)};
}

Tensor ResidualBlock::operator()(Tensor x, Past& past) const {
  const auto block = at.block(x);
  Tensor h = conv1(silu(norm1(x)), past);
  h = conv2(silu(norm2(h)), past);
  return h + (conv_shortcut ? conv_shortcut->of_patches(x) : x);
}

Tensor FrameAttention::operator()(Tensor x) const {
  const auto block = at.block(x);
  return x + frame_by_frame(x, [&](Tensor pictures) {
           const Tensors qkv =
               split(to_qkv(norm(pictures)).reshape({pictures.dim(0), -1, 3, width}), 2, {1, 1, 1});
           return proj(attention(qkv[0], qkv[1], qkv[2]).reshape(pictures.shape()));
         });
}

Tensor Downsampler::operator()(Tensor x, Past& past) const {
  const auto block = at.block(x);
  x = frame_by_frame(x, conv);
  if (!time_conv) return x;
  return past.extend(x, 1, [&](Tensor extended) {
    return past.is_empty() ? x : (*time_conv)(extended, {{2, 1, 1}, {0, 0, 0}, {0, 0, 0}});
  });
}

Tensor Upsampler::operator()(Tensor x, Past& past) const {
  const auto block = at.block(x);
  if (time_conv && past.is_empty()) {
    past.keep_zeros(x, 2);
  } else if (time_conv) {
    // The halves of the channels become consecutive frames.
    const Tensor pairs = (*time_conv)(x, past).reshape({x.dim(0), x.dim(1), -1, 2, width});
    x = pairs.transpose({0, 1, 3, 2, 4}).reshape({x.dim(0), -1, x.dim(2), x.dim(3), width});
  }
  return frame_by_frame(
      x, [&](Tensor pictures) { return conv(upsample(pictures, 2 * x.dim(2), 2 * x.dim(3))); });
}

}  // namespace brume::wan
