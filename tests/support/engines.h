#pragma once

#include "engine/xla/xla_engine.h"

namespace brume::testing {

// For XLA on the CPU, or on the hardware that BRUME_TEST_HARDWARE names: gpu or tpu. Programs are cached
// between runs of the tests.
[[nodiscard]] XlaSettings xla_under_test();

// For XLA on that mesh of CPU devices.
[[nodiscard]] XlaSettings xla_on_mesh(const Mesh::Sizes& sizes);

}  // namespace brume::testing
