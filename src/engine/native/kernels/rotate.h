#pragma once

#include <cstddef>

#include "base/shape.h"

namespace brume::kernels {

// op::Rotate. `type` is that of x and y.
void rotate(const TensorType& type, bool conjugate, const std::byte* x, const float* turns, std::byte* y);

}  // namespace brume::kernels
