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

// A bell that is zero at both ends. Its mean is one over uniform times that are shifted by 3.
double middle_weight(double time) {
  return 4.5603 * (std::exp(-2 * (time - 0.5) * (time - 0.5)) - std::exp(-0.5));
}

}  // namespace

Schedule read_schedule(const ModelConfig& scheduler) {
  if (FlowSchedule::is_named_by(scheduler)) return FlowSchedule(scheduler);
  return NoiseSchedule(scheduler);
}

Objective::Objective(Schedule schedule, const ObjectiveOptions& options)
    : schedule_(std::move(schedule)), options_(options) {
  if (const auto* discrete = std::get_if<NoiseSchedule>(&schedule_)) {
    if (options.timestep_sampling.value_or(TimestepSampling::Uniform) != TimestepSampling::Uniform)
      fail<InputError>("timestep_sampling is for flow-matching models. For this one, use timestep_bias.");
    if (options.favours_middle) fail("Only the loss of a flow can be weighted toward the middle.");
    cumulative_odds_ = cumulative_odds(options.timestep_bias, discrete->size());
  } else if (options.timestep_bias.strategy != TimestepBias::Strategy::None) {
    fail<InputError>("timestep_bias is not for flow-matching models. For this one, use timestep_sampling.");
  }
  if (options.favours_middle && options.snr_gamma > 0) {
    fail<InputError>(
        "snr_gamma would weight a loss that this model weights by timestep already. "
        "Set disable_training_weights=true, or leave snr_gamma unset.");
  }
}

NoisedBatch Objective::operator()(const Array& latents, Index step, Index first_index) const {
  std::vector<double> timesteps;
  std::vector<Array> noise;
  for (Index row = 0; row < latents.shape().front(); ++row) {
    timesteps.push_back(draw_timestep(latents.shape(), step, first_index + row));
    noise.push_back(draw_noise(latents.row(row).shape(), step, first_index + row));
  }
  return mix(latents, stack(noise), timesteps);
}

NoisedBatch Objective::mix(const Array& latents, const Array& noise,
                           std::span<const double> timesteps) const {
  const Index batch = std::ssize(timesteps);
  if (noise.shape() != latents.shape() || latents.shape().front() != batch) {
    fail("Latents {} do not match noise {} and {} timesteps.", to_string(latents.shape()),
         to_string(noise.shape()), batch);
  }
  std::vector<Array> noisy;
  std::vector<Array> targets;
  std::vector<float> weights;
  for (Index row = 0; row < batch; ++row) {
    const Recipe mixture = recipe(timesteps[row]);
    const NoiseLevel level = mixture.level;
    const Shape shape = latents.row(row).shape();
    const Values clean = to_values(latents.row(row));
    const Values epsilon = to_values(noise.row(row));
    noisy.push_back(to_array(level.alpha * clean + level.sigma * epsilon, shape));
    targets.push_back(to_array(mixture.of_clean * clean + mixture.of_noise * epsilon, shape));
    weights.push_back(static_cast<float>(loss_weight(mixture)));
  }
  return {.timesteps = Array::of<double>({batch}, {timesteps.begin(), timesteps.end()}).to(DType::F32),
          .noise = noise.to(DType::F32),
          .noisy_latents = stack(noisy),
          .target = stack(targets),
          .loss_weights = Array::of({batch}, weights)};
}

double Objective::draw_timestep(const Shape& latents, Index step, Index index) const {
  Random random(options_.seed, "timestep", step, index);
  const auto* flow = std::get_if<FlowSchedule>(&schedule_);
  if (flow == nullptr) {
    const double point = random.uniform() * cumulative_odds_.back();
    return static_cast<double>(std::ranges::lower_bound(cumulative_odds_, point) - cumulative_odds_.begin());
  }
  using enum TimestepSampling;
  const TimestepSampling sampling = options_.timestep_sampling.value_or(ResolutionShifted);
  const bool is_uniform = sampling == Uniform || sampling == UniformShifted;
  double time = is_uniform ? random.uniform() : 1 / (1 + std::exp(random.normal({}).to_vector<double>()[0]));
  if (sampling == ResolutionShifted || sampling == UniformShifted) time = flow->shifted(time, latents);
  return static_cast<float>(time * FlowSchedule::kTimesteps);  // as the denoiser will see it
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

Objective::Recipe Objective::recipe(double timestep) const {
  const auto* discrete = std::get_if<NoiseSchedule>(&schedule_);
  const double last =
      discrete == nullptr ? FlowSchedule::kTimesteps : static_cast<double>(discrete->size() - 1);
  if (!(timestep >= 0) || timestep > last) {
    fail<InputError>(
        "This model's timesteps are from 0 to {}, so it cannot be evaluated at {}. Change timesteps_list, "
        "and write again any records that were made with it.",
        last, timestep);
  }
  if (discrete == nullptr) {
    const double time = timestep / FlowSchedule::kTimesteps;
    return {{1 - time, time}, -1, 1};
  }
  const NoiseLevel level = (*discrete)[static_cast<Index>(timestep)];
  if (discrete->prediction() == Prediction::Velocity) return {level, -level.sigma, level.alpha};
  return discrete->prediction() == Prediction::Epsilon ? Recipe{level, 0, 1} : Recipe{level, 1, 0};
}

// Min-SNR weighs the squared error in the clean sample by min(SNR, gamma). The error in the target is
// (of_clean - of_noise * alpha / sigma) times that error already.
double Objective::loss_weight(const Recipe& recipe) const {
  const auto [alpha, sigma] = recipe.level;
  if (options_.favours_middle) return middle_weight(sigma);
  if (options_.snr_gamma <= 0) return 1;
  const double factor = recipe.of_clean * sigma - recipe.of_noise * alpha;
  if (factor == 0) return 1;  // the limit when pure noise is its own target
  return std::min(alpha * alpha, options_.snr_gamma * sigma * sigma) / (factor * factor);
}

}  // namespace brume
