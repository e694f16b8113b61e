#pragma once

#include "diffusion/noise_schedule.h"
#include "diffusion/sampler.h"
#include "diffusion/values.h"

// What the samplers share. Each is a class whose call takes a Model and noise to the clean sample.
namespace brume::samplers {

// The denoiser, on float64 elements.
struct Model {
  const Denoiser* denoise;
  Shape shape;  // of the batch

  Values operator()(const Values& x, double timestep) const;
};

// What a prediction says the noisy sample is made of.
struct Parts {
  Values clean;
  Values noise;

  [[nodiscard]] Values at(NoiseLevel level) const { return level.alpha * clean + level.sigma * noise; }
};

[[nodiscard]] Parts separate(Prediction prediction, NoiseLevel level, const Values& x, const Values& output);

[[nodiscard]] NoiseLevel level_of(double ratio);  // sigma / alpha, in a schedule that is not a flow

template <class Method>
[[nodiscard]] Sampler on_arrays(const Method& method) {
  const auto run = [method](const Denoiser& denoise, const Array& noise) {
    return to_array(method(Model{&denoise, noise.shape()}, to_values(noise)), noise.shape());
  };
  return {.evaluations = method.evaluations(), .run = run};
}

[[nodiscard]] Sampler ddim(const ModelConfig& scheduler, Index steps);
[[nodiscard]] Sampler pndm(const ModelConfig& scheduler, Index steps);
[[nodiscard]] Sampler dpm_solver(const ModelConfig& scheduler, Index steps);

// These two also take a flow.
[[nodiscard]] Sampler euler(const ModelConfig& scheduler, Index steps, FlowSteps flow_steps);
[[nodiscard]] Sampler unipc(const ModelConfig& scheduler, Index steps);

}  // namespace brume::samplers
