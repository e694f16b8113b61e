#pragma once

#include <vector>

#include "graph/ops.h"

// Short expressions in the operations of ops.h.
namespace brume {

[[nodiscard]] inline Tensor magnitude(Tensor x) { return maximum(x, x * -1); }

[[nodiscard]] inline Tensor clamp(Tensor x, double least, double most) {
  return minimum(maximum(x, least), most);
}

// One step of a moving average.
[[nodiscard]] inline Tensor toward(Tensor from, Tensor to, Operand rate) { return from + (to - from) * rate; }

// F32 [values], which broadcasts along the last axis.
[[nodiscard]] inline Tensor channel_constants(Graph& graph, const std::vector<double>& values) {
  return graph.table(Array::of({std::ssize(values)}, values).to(DType::F32));
}

}  // namespace brume
