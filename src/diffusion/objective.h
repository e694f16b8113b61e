#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/array.h"
#include "diffusion/flow.h"
#include "diffusion/noise_schedule.h"

namespace brume {

// Makes some timesteps `multiplier` times as likely as the rest.
struct TimestepBias {
  enum class Strategy : std::uint8_t { None, Earlier, Later, Range };

  Strategy strategy = Strategy::None;
  double multiplier = 1;
  Index begin = 0;  // Range: [begin, end)
  Index end = 1000;
  double portion = 0.25;  // Earlier and Later: this share of the timesteps
};

// Of a flow's times. The last two are the second and the first, shifted as in sampling.
enum class TimestepSampling : std::uint8_t { Uniform, LogitNormal, ResolutionShifted, UniformShifted };

using Schedule = std::variant<NoiseSchedule, FlowSchedule>;
[[nodiscard]] Schedule read_schedule(const ModelConfig& scheduler);

struct ObjectiveOptions {
  std::uint64_t seed = 0;
  TimestepBias timestep_bias;
  double noise_offset = 0;      // the spread of a shift that all of a channel's noise shares
  double snr_gamma = -1;        // Min-SNR weighting (Hang et al., 2023); off unless above zero
  bool favours_middle = false;  // weights a flow's loss by a bell around timestep 500
  std::optional<TimestepSampling> timestep_sampling;  // unset: resolution-shifted for a flow, else uniform
};

// Float32 and channels last. The loss is the mean over samples of weight * mean((prediction - target)^2).
struct NoisedBatch {
  Array timesteps;  // [batch]
  Array noise;      // these three are shaped like the latents
  Array noisy_latents;
  Array target;
  Array loss_weights;  // [batch]
};

// Turns clean latents into the denoiser's inputs and targets.
class Objective {
 public:
  Objective(Schedule schedule, const ObjectiveOptions& options);  // an InputError names a bad option

  // latents: [batch, ..., channels], whose first row is at `first_index` in the global batch of `step`.
  [[nodiscard]] NoisedBatch operator()(const Array& latents, Index step, Index first_index = 0) const;

  // The same with the draws given. An InputError names timesteps_list if the schedule lacks a timestep.
  [[nodiscard]] NoisedBatch mix(const Array& latents, const Array& noise,
                                std::span<const double> timesteps) const;

 private:
  [[nodiscard]] double draw_timestep(const Shape& latents, Index step, Index index) const;
  [[nodiscard]] Array draw_noise(const Shape& shape, Index step, Index index) const;

  // A noisy sample, and its target as clean * `of_clean` + noise * `of_noise`.
  struct Recipe {
    NoiseLevel level;
    double of_clean, of_noise;
  };
  [[nodiscard]] Recipe recipe(double timestep) const;
  [[nodiscard]] double loss_weight(const Recipe& recipe) const;

  Schedule schedule_;
  ObjectiveOptions options_;
  std::vector<double> cumulative_odds_;  // of the timesteps
};

}  // namespace brume
