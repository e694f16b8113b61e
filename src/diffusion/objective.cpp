#include "diffusion/objective.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "diffusion/values.h"

namespace brume {
namespace {

// The favoured timesteps, as [begin, end).
std::pair<Index, Index> biased_range(const TimestepBias& bias, Index count) {
  using enum TimestepBias::Strategy;
  if (bias.strategy == Range) {
    if (bias.begin < 0 || bias.begin >= bias.end || bias.end > count) {
      fail<InputError>("timestep_bias has begin {} and end {}. They must satisfy 0 <= begin < end <= {}.",
                       bias.begin, bias.end, count);
    }
    return {bias.begin, bias.end};
  }
  if (!(bias.portion > 0) || bias.portion > 1) {
    fail<InputError>("timestep_bias has portion {}. It must be above 0 and at most 1.", bias.portion);
  }
  const auto length = static_cast<Index>(bias.portion * static_cast<double>(count));
  const Index begin = bias.strategy == Earlier ? 0 : count - length;
  return {begin, begin + length};
}

std::vector<double> cumulative_odds(const TimestepBias& bias, Index count) {
  std::vector<double> odds(count, 1.0);
  if (bias.strategy != TimestepBias::Strategy::None) {
    if (!(bias.multiplier > 0) || std::isinf(bias.multiplier)) {
      fail<InputError>("timestep_bias has multiplier {}. It must be a number above 0.", bias.multiplier);
    }
    const auto [begin, end] = biased_range(bias, count);
    std::fill(odds.begin() + begin, odds.begin() + end, bias.multiplier);
  }
  std::partial_sum(odds.begin(), odds.end(), odds.begin());
  return odds;
}

Values target_of(Prediction prediction, NoiseLevel level, const Values& clean, const Values& noise) {
  if (prediction == Prediction::Velocity) return level.alpha * noise - level.sigma * clean;
  return prediction == Prediction::Epsilon ? noise : clean;
}

}  // namespace

Objective::Objective(NoiseSchedule schedule, const ObjectiveOptions& options)
    : schedule_(std::move(schedule)),
      options_(options),
      cumulative_odds_(cumulative_odds(options.timestep_bias, schedule_.size())) {}

NoisedBatch Objective::operator()(const Array& latents, Index step, Index first_index) const {
  std::vector<Index> timesteps;
  std::vector<Array> noise;
  for (Index row = 0; row < latents.shape().front(); ++row) {
    timesteps.push_back(draw_timestep(step, first_index + row));
    noise.push_back(draw_noise(latents.row(row).shape(), step, first_index + row));
  }
  return mix(latents, stack(noise), timesteps);
}

NoisedBatch Objective::mix(const Array& latents, const Array& noise, std::span<const Index> timesteps) const {
  const Index batch = std::ssize(timesteps);
  if (noise.shape() != latents.shape() || latents.shape().front() != batch) {
    fail("Latents {} do not match noise {} and {} timesteps.", to_string(latents.shape()),
         to_string(noise.shape()), batch);
  }
  std::vector<Array> noisy;
  std::vector<Array> targets;
  std::vector<float> weights;
  for (Index row = 0; row < batch; ++row) {
    const NoiseLevel level = schedule_[timesteps[row]];
    const Shape shape = latents.row(row).shape();
    const Values clean = to_values(latents.row(row));
    const Values epsilon = to_values(noise.row(row));
    noisy.push_back(to_array(level.alpha * clean + level.sigma * epsilon, shape));
    targets.push_back(to_array(target_of(schedule_.prediction(), level, clean, epsilon), shape));
    weights.push_back(static_cast<float>(loss_weight(level)));
  }
  return {.timesteps = Array::of<Index>({batch}, {timesteps.begin(), timesteps.end()}).to(DType::F32),
          .noise = noise.to(DType::F32),
          .noisy_latents = stack(noisy),
          .target = stack(targets),
          .loss_weights = Array::of({batch}, weights)};
}

Index Objective::draw_timestep(Index step, Index index) const {
  const double point = Random(options_.seed, "timestep", step, index).uniform() * cumulative_odds_.back();
  return std::ranges::lower_bound(cumulative_odds_, point) - cumulative_odds_.begin();
}

Array Objective::draw_noise(const Shape& shape, Index step, Index index) const {
  Array noise = Random(options_.seed, "noise", step, index).normal(shape);
  if (options_.noise_offset != 0) {
    const auto shifts =
        Random(options_.seed, "noise offset", step, index).normal({shape.back()}).to_vector<double>();
    for (std::size_t at = 0; float& value : noise.values<float>()) {
      value += static_cast<float>(options_.noise_offset * shifts[at++ % shifts.size()]);
    }
  }
  return noise;
}

// Min-SNR weighs the error in the clean sample by min(SNR, gamma). The error in the noise is SNR times that
// error already, and the error in the velocity SNR + 1 times.
double Objective::loss_weight(NoiseLevel level) const {
  const double gamma = options_.snr_gamma;
  if (gamma <= 0) return 1;
  const double snr = level.snr();
  switch (schedule_.prediction()) {
    case Prediction::Epsilon:
      return snr <= gamma ? 1 : gamma / snr;
    case Prediction::Velocity:
      return std::min(snr, gamma) / (snr + 1);
    case Prediction::Sample:
      return std::min(snr, gamma);
  }
  std::unreachable();
}

}  // namespace brume
