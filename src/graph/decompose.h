#pragma once

#include "graph/graph.h"

namespace brume {

// Builds a fused operation from primitive ones, in its operands' graph: the portable way to run it, and the
// definition that kernels are tested against. Gives nothing if the operation is primitive already.
[[nodiscard]] Tensors decompose(const Node& node, const Tensors& operands);

}  // namespace brume
