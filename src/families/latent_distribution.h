#pragma once

#include "graph/formulas.h"

namespace brume {

// As diffusers clamps it.
inline constexpr float kLeastLogVariance = -30;
inline constexpr float kMostLogVariance = 20;

struct LatentDistribution {
  Tensor mean, deviation;  // F32
};

// From a VAE's output: means and then log-variances, along the last axis.
[[nodiscard]] inline LatentDistribution distribution_in(Tensor moments) {
  const Tensors halves = split(moments.to(DType::F32), -1, Shape(2, moments.dim(-1) / 2));
  return {halves[0], exp(clamp(halves[1], kLeastLogVariance, kMostLogVariance) * 0.5)};
}

}  // namespace brume
