#pragma once

#include "engine/engine.h"
#include "families/family.h"

namespace brume {

// What a footprint's buffers hold.
struct MemoryParts {
  Index weights = 0;
  Index gradients = 0;
  Index optimizer = 0;
  Index activations = 0;  // and the batch

  [[nodiscard]] Index total() const { return weights + gradients + optimizer + activations; }
};

[[nodiscard]] MemoryParts parts_of(const Footprint& footprint, const Family& family);

}  // namespace brume
