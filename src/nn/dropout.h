#pragma once

#include "graph/tensor.h"

namespace brume {

// Zeroes a share of the elements and scales up the rest. Which ones depends only on their sample's key, so
// recomputation and any mesh agree. Without keys it does nothing.
struct Dropout {
  double rate = 0;
  Tensor keys;  // U32 [batch]

  [[nodiscard]] Dropout fork(Index number) const;  // whose choices are independent of any other number's
  Tensor operator()(Tensor x) const;               // [batch, ...]
};

}  // namespace brume
