#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/model_config.h"

namespace brume {

// What the denoiser outputs: the noise, alpha * noise - sigma * clean, or the clean sample.
enum class Prediction : std::uint8_t { Epsilon, Velocity, Sample };
inline constexpr std::array<std::string_view, 3> kPredictionNames{"epsilon", "v_prediction", "sample"};

// A noisy sample is alpha * clean + sigma * noise, where alpha^2 + sigma^2 = 1 except in a flow.
struct NoiseLevel {
  double alpha = 1;
  double sigma = 0;
};

// The noise level of every training timestep, from a scheduler_config.json. To override what the file says,
// pass config.with("prediction_type", ...) or config.with("rescale_betas_zero_snr", "true").
class NoiseSchedule {
 public:
  explicit NoiseSchedule(const ModelConfig& scheduler);

  [[nodiscard]] Prediction prediction() const { return prediction_; }
  [[nodiscard]] Index size() const { return std::ssize(levels_); }
  [[nodiscard]] NoiseLevel operator[](Index timestep) const { return levels_.at(timestep); }

 private:
  Prediction prediction_;
  std::vector<NoiseLevel> levels_;
};

}  // namespace brume
