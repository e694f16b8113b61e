#include "models/wan_blocks.h"

#include <cmath>

#include "models/embeddings.h"

namespace brume::wan {
namespace {

Tensor split_heads(Tensor x, const BlockSpec& spec) {
  return x.reshape({x.dim(0), x.dim(1), spec.heads, spec.head_width});
}

}  // namespace

Modulation::Modulation(const Scope& at, Index count, Index width)
    : table_(&at.declare("scale_shift_table",
                         {.shape = {1, count, width},
                          .init = {Init::Kind::Normal, 1 / std::sqrt(static_cast<float>(width))},
                          .precise = true})) {}

Tensors Modulation::operator()(Tensor time) const {
  const Tensor table = (*table_)(time.graph());
  const Tensor all = table + time.reshape({time.dim(0), -1, table.dim(2)});
  return split(annotate(all, {"batch", "", ""}), 1, Shape(table.dim(1), 1));
}

Tensor Source::operator()(Tensor q, Tensor tokens, Tensor turns) const {
  Tensor k = split_heads(norm_k(label(to_k(tokens), "key_proj")), spec);
  const Tensor v = split_heads(label(to_v(tokens), "value_proj"), spec);
  if (turns) {
    q = rotate(q, turns);
    k = rotate(k, turns);
  }
  return label(attention(q, k, v), "attn_output").reshape({q.dim(0), q.dim(1), -1});
}

Tensor Attention::queries(Tensor x) const { return split_heads(norm_q(label(to_q(x), "query_proj")), spec); }

Tensor Block::self_attention(Tensor x, Tensor turns) const {
  return attn1.to_out(attn1.source(attn1.queries(x), x, turns));
}

Tensor Block::cross_attention(Tensor x, const Conditions& given) const {
  const Tensor q = attn2.queries(x);
  const Tensor from_text = attn2.source(q, given.text);
  return attn2.to_out(image ? from_text + (*image)(q, given.image) : from_text);
}

Tensor Block::feed_forward(Tensor x, const Dropout& dropout) const {
  return ff_out(dropout(label(tanh_gelu(ff_in(x)), "ffn_activation")));
}

Tensor Block::operator()(Tensor x, const Conditions& given) const {
  const auto block = at.block(x);
  const DType dtype = x.dtype();
  const Tensors m = modulation(given.time);
  x = annotate(x, {"batch", "tokens", ""});
  x = (x +
       m[2] * given.dropout.fork(0)(self_attention(modulated_norm(x, m[0], m[1], spec.epsilon), given.turns)))
          .to(dtype);
  x = x + given.dropout.fork(1)(cross_attention(norm2 ? (*norm2)(x) : x, given));
  return (x + m[5] * feed_forward(modulated_norm(x, m[3], m[4], spec.epsilon), given.dropout.fork(2)))
      .to(dtype);
}

}  // namespace brume::wan
