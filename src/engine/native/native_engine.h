#pragma once

#include <memory>

#include "engine/engine.h"

namespace brume {

// The CPU engine: oneDNN for products and convolutions, Highway kernels for the rest, on all cores.
// OMP_NUM_THREADS limits the cores, and ONEDNN_MAX_CPU_ISA the instructions of both libraries.
[[nodiscard]] std::unique_ptr<Engine> make_native_engine();

}  // namespace brume
