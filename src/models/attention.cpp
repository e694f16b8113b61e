#include "models/attention.h"

namespace brume {

Tensor Attention::operator()(Tensor x, Tensor context, const AttentionOptions& options) const {
  const auto by_head = [&](Tensor y) { return y.reshape({y.dim(0), y.dim(1), spec.heads, -1}); };
  const Tensor q = by_head(label(to_q(x), "query_proj"));
  const Tensor k = by_head(label(to_k(context), "key_proj"));
  const Tensor v = by_head(label(to_v(context), "value_proj"));
  return to_out(label(attention(q, k, v, options), "attn_output").reshape({x.dim(0), x.dim(1), -1}));
}

}  // namespace brume
