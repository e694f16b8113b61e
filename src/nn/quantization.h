#pragma once

#include "base/array.h"

// Weights in 8 bits, for op::Dequantize. Each run of up to 64 along the last axis has a step of its own, so
// that an outlier coarsens only its neighbours.
namespace brume {

struct Quantized {
  Array codes;
  Array steps;
};

[[nodiscard]] TensorType steps_type(Shape weights);
[[nodiscard]] Quantized quantize(const Array& weights);  // which are finite

}  // namespace brume
