#include "graph/attention_piece.h"

#include "graph/ops.h"

namespace brume {
namespace {

// Finite, so that a piece whose keys are all hidden gets a weight of zero and not NaN.
constexpr double kHidden = -1e30;

// Between [b, tokens, heads, d] and [b, heads, tokens, d].
Tensor swap_heads(Tensor x) { return x.transpose({0, 2, 1, 3}); }

// [b, heads, queries] -> [b, heads, queries, 1]
Tensor column(Tensor x) { return x.reshape({x.dim(0), x.dim(1), x.dim(2), 1}); }

// For each head, and not rounded to the operands' type.
Tensor product(Tensor a, Tensor b, bool transpose_a, bool transpose_b) {
  const Tensor rounded = matmul(a.to(b.dtype()), b, {2, 1, transpose_a, transpose_b});
  return a.graph().add(rounded.node().op, rounded.node().operands, TensorType{DType::F32, rounded.shape()});
}

}  // namespace

AttentionPiece::AttentionPiece(const op::Attention& form, const Tensors& operands)
    : form(form),
      q(operands[0]),
      k(operands[1]),
      v(operands[2]),
      bias(form.has_bias ? operands[3] : Tensor{}),
      lengths(form.has_lengths ? operands[form.has_bias ? 4 : 3] : Tensor{}),
      query_numbers(q.graph().iota(q.dim(1))),
      key_numbers(q.graph().iota(k.dim(1))) {}

// [b, heads, queries, keys]
Tensor AttentionPiece::scores() const {
  Tensor scores = product(swap_heads(q), swap_heads(k), false, true) * form.scale;
  if (bias) scores = maximum(scores + bias, kHidden);
  if (form.causal) scores = where(less(query_numbers.reshape({-1, 1}), key_numbers), kHidden, scores);
  if (lengths) scores = where(less(key_numbers, lengths.reshape({-1, 1, 1, 1})), scores, kHidden);
  return scores;
}

Tensors AttentionPiece::forward() const {
  const Tensor logits = scores();
  const Tensor largest = reduce(Reduction::Max, logits, {3});
  const Tensor weights = exp(logits - largest);
  const Tensor total = sum(weights, {3});
  return {swap_heads(product(weights, swap_heads(v), false, false) / total),
          (largest + apply(Function::Log, total)).reshape({q.dim(0), q.dim(2), q.dim(1)})};
}

Tensors AttentionPiece::backward(Tensor y, Tensor log_sums, Tensor dy) const {
  const Tensor weights = exp(scores() - column(log_sums));
  const Tensor dweights = product(swap_heads(dy), swap_heads(v), false, true);
  const Tensor dscores = weights * (dweights - swap_heads(sum(y.to(DType::F32) * dy, {3})));
  return {swap_heads(product(dscores, swap_heads(k), false, false)) * form.scale,
          swap_heads(product(dscores, swap_heads(q), true, false)) * form.scale,
          swap_heads(product(weights, swap_heads(dy), true, false))};
}

Tensors merge_attention(const Tensors& first, const Tensors& second) {
  const Tensor largest = maximum(first[1], second[1]);
  const Tensor a = exp(first[1] - largest);
  const Tensor b = exp(second[1] - largest);
  const Tensor total = a + b;
  return {first[0] * swap_heads(column(a / total)) + second[0] * swap_heads(column(b / total)),
          largest + apply(Function::Log, total)};
}

}  // namespace brume
