#pragma once

#include <gtest/gtest.h>

#include "diffusion/train_step.h"

namespace brume::testing {

struct TrainingSettings {
  DType weights = DType::F32;
  DType activations = DType::F32;
  std::optional<RematPolicy> remat;
};

struct TrainingResult {
  std::vector<float> losses;
  Arrays changes;  // of each weight and of its moving average
  Footprint footprint;
  Index resident_bytes = 0;  // on each device
};

// Three steps of a small UNet on random batches of 8. Its levels have 1 and 4 heads, and 64 and 16 tokens.
[[nodiscard]] TrainingResult train_small_unet(Engine& engine, const TrainingSettings& settings = {});

// Whether the losses are within the first tolerance, and each tensor's change within the second.
[[nodiscard]] ::testing::AssertionResult agree(const TrainingResult& actual, const TrainingResult& expected,
                                               double loss_tolerance = 1e-4, double change_tolerance = 0.01);

[[nodiscard]] const TrainingResult& native_result();  // with the default settings

}  // namespace brume::testing
