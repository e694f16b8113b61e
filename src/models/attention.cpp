#include "models/attention.h"

namespace brume {

Tensor Attention::operator()(Tensor x, Tensor context) const {
  const auto by_head = [&](Tensor y) { return y.reshape({y.dim(0), y.dim(1), spec.heads, -1}); };
  const Tensor q = by_head(to_q(x));
  const Tensor k = by_head(to_k(context));
  const Tensor v = by_head(to_v(context));
  return to_out(attention(q, k, v, {.causal = spec.causal}).reshape(x.shape()));
}

}  // namespace brume
