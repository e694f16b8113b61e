#pragma once

#include "graph/graph.h"

// Stochastic rounding, from bits that depend only on a key and on each element's logical index.
namespace brume {

[[nodiscard]] Tensor hash(Tensor x);                               // of U32, as op.h describes it
[[nodiscard]] Tensor random_bits(const Shape& shape, Tensor key);  // U32

// `x` is F32 and `noise` is U32 below 2^16. The mean of the result is `x`.
[[nodiscard]] Tensor round_to_bfloat16(Tensor x, Tensor noise);

}  // namespace brume
