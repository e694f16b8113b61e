#pragma once

#include <memory>
#include <optional>

#include "engine/engine.h"

namespace brume {

class Hosts;

struct NativeSettings {
  // Whether bfloat16 values between operations are stored and multiplied as such, or widened to float32.
  // Unset, they are widened on processors without bfloat16 products, where that is faster.
  std::optional<bool> bfloat16;
  Hosts* hosts = nullptr;  // if there are several; it must outlive the engine
};

// The CPU engine: oneDNN for products and convolutions, Highway kernels for the rest, on all cores.
// OMP_NUM_THREADS limits the cores, and ONEDNN_MAX_CPU_ISA the instructions of both libraries.
[[nodiscard]] std::unique_ptr<Engine> make_native_engine(const NativeSettings& settings = {});

}  // namespace brume
