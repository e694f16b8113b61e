#pragma once

#include <cstdint>
#include <vector>

#include "diffusion/noise_schedule.h"
#include "diffusion/sampler.h"

namespace brume {

enum class Spacing : std::uint8_t { Linspace, Leading, Trailing };

[[nodiscard]] Spacing read_spacing(SamplerKind kind, const ModelConfig& scheduler);
[[nodiscard]] bool ends_without_noise(const ModelConfig& scheduler);  // or else at its least noise level

// Where a sampler's steps start, noisiest first. Only Euler's can fall between training timesteps.
[[nodiscard]] std::vector<double> spaced_timesteps(SamplerKind kind, const ModelConfig& scheduler,
                                                   Index train_steps, Index steps);

// The path of Euler, DPM-Solver++ and UniPC, which think of a sample as clean + ratio * noise.
struct NoisePath {
  std::vector<double> timesteps;  // [steps]
  std::vector<double> ratios;     // [steps + 1]: sigma / alpha, which diffusers calls the sigmas
};

[[nodiscard]] NoisePath noise_path(SamplerKind kind, const ModelConfig& scheduler,
                                   const NoiseSchedule& schedule, Index steps);

}  // namespace brume
