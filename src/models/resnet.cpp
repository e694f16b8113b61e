#include "models/resnet.h"

namespace brume {

Tensor ResnetBlock::operator()(Tensor x, Tensor time) const {
  const auto block = at.block(x);
  Tensor h = conv1(silu(norm1(x)));
  if (time_emb_proj) h = h + (*time_emb_proj)(silu(time)).reshape({-1, 1, 1, out});
  h = conv2(silu(norm2(h)));
  return h + (conv_shortcut ? (*conv_shortcut)(x) : x);
}

Tensor upsample(Tensor x, Index height, Index width) {
  return slice(slice(repeat_each(repeat_each(x, 1, 2), 2, 2), 1, 0, height), 2, 0, width);
}

}  // namespace brume
