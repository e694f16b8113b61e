#pragma once

#include <cstdint>

namespace brume {

// Where Euler's method starts its last step through a flow. diffusers leaves that to each model's pipeline.
enum class FlowSteps : std::uint8_t {
  Equal,        // so that equal steps, before the shift, end at zero
  ToLeastTime,  // at the scheduler's least time, which is shifted already
};

}  // namespace brume
