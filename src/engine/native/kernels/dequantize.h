#pragma once

#include <cstddef>

#include "graph/op.h"

namespace brume::kernels {

// op::Dequantize. `type` is that of y, and `blocks` counts all the steps.
void dequantize(const TensorType& type, Index blocks, const std::uint8_t* codes, const BFloat16* steps,
                std::byte* y);

}  // namespace brume::kernels
