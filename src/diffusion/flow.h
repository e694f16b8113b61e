#pragma once

#include "base/model_config.h"

namespace brume {

// Flow matching: at a time t from 0 to 1, a sample is (1 - t) * clean + t * noise, and the denoiser, which is
// given the timestep 1000 t, predicts noise - clean. These are FlowMatchEulerDiscreteScheduler's settings.
class FlowSchedule {
 public:
  static constexpr double kTimesteps = 1000;

  [[nodiscard]] static bool is_named_by(const ModelConfig& scheduler);
  explicit FlowSchedule(const ModelConfig& scheduler);

  // Moves a time toward noise, and perhaps more so for larger latents [batch, ..., channels].
  [[nodiscard]] double shifted(double time, const Shape& latents) const;

 private:
  // The shift's logarithm is linear in the tokens.
  double intercept_ = 0;
  double slope_ = 0;
};

}  // namespace brume
