#include "jobs/memory_parts.h"

#include <algorithm>

#include "nn/optimizer.h"

namespace brume {

MemoryParts parts_of(const Footprint& footprint, const Family& family) {
  MemoryParts parts{.activations = footprint.scratch};
  for (const auto& [buffer, bytes] : footprint.buffers) {
    const auto is_below = [&](std::string_view prefix) { return buffer.starts_with(prefix); };
    const auto is_of = [&](const Component& component) {
      return is_below(component.parameters.model() + "/");
    };
    if (std::ranges::any_of(family.components(), is_of)) {
      parts.weights += bytes;
    } else if (is_below(Optimizer::kGradientPrefix)) {
      parts.gradients += bytes;
    } else {
      (std::ranges::any_of(Optimizer::kStatePrefixes, is_below) ? parts.optimizer : parts.activations) +=
          bytes;
    }
  }
  return parts;
}

}  // namespace brume
