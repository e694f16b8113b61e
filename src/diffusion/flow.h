#pragma once

#include "base/model_config.h"

namespace brume {

// Flow matching: at a time t from 0 to 1, a sample is (1 - t) * clean + t * noise, and the denoiser, which is
// given the timestep 1000 t, predicts noise - clean. The settings are those of
// FlowMatchEulerDiscreteScheduler, or of a scheduler with use_flow_sigmas, such as Wan's UniPC.
class FlowSchedule {
 public:
  static constexpr double kTimesteps = 1000;

  [[nodiscard]] static bool is_named_by(const ModelConfig& scheduler);
  // A copy with this shift at every size. An InputError names flow_shift if the scheduler is not a flow's.
  [[nodiscard]] static ModelConfig with_shift(const ModelConfig& scheduler, double shift);

  explicit FlowSchedule(const ModelConfig& scheduler);

  // Moves a time toward noise, and perhaps more so for larger latents [batch, ..., channels].
  [[nodiscard]] double shifted(double time, const Shape& latents) const;

 private:
  double shift_ = 1;
  double slope_ = 0;  // what each token adds to the shift's logarithm
};

}  // namespace brume
