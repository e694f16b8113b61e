#pragma once

#include "graph/graph.h"

namespace brume {

// Attention in primitive operations, between some of the queries and some of the keys, or all of them.
// Products take operands of q's type; everything else, and every result, is float32.
struct AttentionPiece {
  AttentionPiece(const op::Attention& form, const Tensors& operands);  // those of op::Attention come first

  // -> (y [b, queries, heads, d], log-sum-exp [b, heads, queries]) over these keys.
  [[nodiscard]] Tensors forward() const;

  // This piece's share of (dq, dk, dv). `y` and `log_sums` are those over all keys.
  [[nodiscard]] Tensors backward(Tensor y, Tensor log_sums, Tensor dy) const;

  op::Attention form;
  Tensor q, k, v, bias, lengths;
  Tensor query_numbers, key_numbers;  // I32: their places in the whole sequence

 private:
  [[nodiscard]] Tensor scores() const;
};

// Joins the forward results of the same queries over two sets of keys.
[[nodiscard]] Tensors merge_attention(const Tensors& first, const Tensors& second);

}  // namespace brume
