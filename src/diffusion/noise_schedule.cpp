#include "diffusion/noise_schedule.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <numbers>

namespace brume {
namespace {

enum class BetaCurve : std::uint8_t { Linear, ScaledLinear, Cosine };
constexpr std::array<std::string_view, 3> kBetaCurveNames{"linear", "scaled_linear", "squaredcos_cap_v2"};

double square(double value) { return value * value; }

// The share of the signal's variance that is left at `time` in [0, 1] (Nichol and Dhariwal, 2021).
double cosine_signal(double time) { return square(std::cos((time + 0.008) / 1.008 * std::numbers::pi / 2)); }

double read_beta(const ModelConfig& config, std::string_view key, double fallback) {
  const double beta = config.positive(key, fallback);
  if (beta >= 1) config.refuse(key, "it must be below 1");
  return beta;
}

// The share of the remaining signal's variance that each timestep replaces with noise.
std::vector<double> read_betas(const ModelConfig& config) {
  const Index count = config.integer("num_train_timesteps", 1000, {.least = 2, .most = 100'000});
  if (config.has("trained_betas")) {
    std::vector<double> betas = config.numbers("trained_betas");
    if (std::ssize(betas) != count || std::ranges::min(betas) <= 0 || std::ranges::max(betas) > 1) {
      config.refuse("trained_betas", std::format("it must list {} numbers above 0 and at most 1", count));
    }
    return betas;
  }
  const BetaCurve curve = config.choice("beta_schedule", BetaCurve::Linear, kBetaCurveNames);
  const double first = read_beta(config, "beta_start", 0.0001);
  const double last = read_beta(config, "beta_end", 0.02);
  const auto beta_at = [&, steps = static_cast<double>(count)](double t) {
    if (curve == BetaCurve::Cosine) {
      return std::min(1 - cosine_signal((t + 1) / steps) / cosine_signal(t / steps), 0.999);
    }
    if (curve == BetaCurve::Linear) return std::lerp(first, last, t / (steps - 1));
    return square(std::lerp(std::sqrt(first), std::sqrt(last), t / (steps - 1)));
  };
  std::vector<double> betas(count);
  for (Index t = 0; t < count; ++t) betas[t] = beta_at(static_cast<double>(t));
  return betas;
}

}  // namespace

NoiseSchedule::NoiseSchedule(const ModelConfig& scheduler)
    : prediction_(scheduler.choice("prediction_type", Prediction::Epsilon, kPredictionNames)) {
  // These families of schedulers define their noise without betas.
  const std::string name = scheduler.string("_class_name", "");
  if (std::ranges::any_of(std::array{"Flow", "EDM", "Cosine", "ScoreSde", "KarrasVe", "CMStochastic"},
                          [&](const char* family) { return name.contains(family); })) {
    scheduler.refuse("_class_name", "this model needs a scheduler that is defined by its betas");
  }
  scheduler.require({{"use_flow_sigmas", "false"}, {"timestep_type", R"("discrete")"}});

  double alpha = 1;
  for (const double beta : read_betas(scheduler)) {
    alpha *= std::sqrt(1 - beta);
    levels_.push_back({.alpha = alpha});
  }
  if (scheduler.flag("rescale_betas_zero_snr", false)) {
    // The first level stays and the last becomes pure noise (Lin et al., 2023).
    const double first = levels_.front().alpha;
    const double last = levels_.back().alpha;
    for (NoiseLevel& level : levels_) level.alpha = (level.alpha - last) * first / (first - last);
  }
  for (NoiseLevel& level : levels_) level.sigma = std::sqrt(1 - square(level.alpha));
}

}  // namespace brume
