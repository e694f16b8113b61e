#pragma once

#include <array>
#include <cstddef>

#include "graph/op.h"

namespace brume::kernels {

// The operands of op::AdamW.
struct AdamWCall {
  op::AdamW op;
  bool apply;
  std::uint32_t key;
  float gradient_scale, step_size, root_scale, decay, average_rate;
  Index count;
  DType gradient_type;
  DType state_type;
  const std::byte* gradient;
  // Weight, first moment, second moment, and the average or null. Each may be updated in place.
  std::array<const std::byte*, 4> before{};
  std::array<std::byte*, 4> after{};
};

void adamw(const AdamWCall& call);

}  // namespace brume::kernels
