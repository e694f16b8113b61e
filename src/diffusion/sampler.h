#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "base/array.h"
#include "base/model_config.h"
#include "diffusion/flow_steps.h"

namespace brume {

enum class SamplerKind : std::uint8_t { Ddim, Pndm, Euler, DpmSolver, UniPc };
inline constexpr std::array<std::string_view, 5> kSamplerNames{"ddim", "pndm", "euler", "dpm++", "unipc"};

// The sampler that a diffusers class stands for ("PNDMScheduler", "FlaxDDIMScheduler"), if we have it.
[[nodiscard]] std::optional<SamplerKind> sampler_of_class(std::string_view class_name);

// The model's prediction for a float32 batch at a timestep, after any guidance.
using Denoiser = std::function<Array(const Array& input, float timestep)>;

struct Sampler {
  Index evaluations = 0;  // calls of the denoiser, which for PNDM are more than the steps

  // From unit-variance noise to the clean sample, in float32.
  std::function<Array(const Denoiser& denoise, const Array& noise)> run;
};

// Gives the results of diffusers' scheduler of that kind, made `from_config` of the model's own, and for a
// flow with its shift. An InputError names a setting that the sampler does not implement, or a number of
// steps that the schedule cannot hold.
[[nodiscard]] Sampler make_sampler(SamplerKind kind, const ModelConfig& scheduler, Index steps,
                                   FlowSteps flow_steps = FlowSteps::Equal);

}  // namespace brume
