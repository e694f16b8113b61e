#pragma once

#include "graph/graph.h"

namespace brume::testing {

// The graph's outputs as F64 arrays, from plain float64 loops over primitive operations. Nothing is rounded
// between them, and fused operations are decomposed, which adds nodes to the graph.
[[nodiscard]] Arrays evaluate_exactly(Graph& graph, const Arrays& inputs);

}  // namespace brume::testing
