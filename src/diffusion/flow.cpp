#include "diffusion/flow.h"

#include <cmath>

namespace brume {

bool FlowSchedule::is_named_by(const ModelConfig& scheduler) {
  return scheduler.string("_class_name", "") == "FlowMatchEulerDiscreteScheduler";
}

FlowSchedule::FlowSchedule(const ModelConfig& scheduler) {
  scheduler.require({{"num_train_timesteps", "1000"},
                     {"invert_sigmas", "false"},
                     {"shift_terminal", "null"},
                     {"stochastic_sampling", "false"},
                     {"time_shift_type", R"("exponential")"},
                     {"use_beta_sigmas", "false"},
                     {"use_exponential_sigmas", "false"},
                     {"use_karras_sigmas", "false"}});
  if (!scheduler.flag("use_dynamic_shifting", false)) {
    intercept_ = std::log(scheduler.positive("shift", 1));
    return;
  }
  const Index fewest = scheduler.integer("base_image_seq_len", 256);
  const Index most = scheduler.integer("max_image_seq_len", 4096, {fewest + 1, ModelConfig::kWidth.most});
  const double base = scheduler.number("base_shift", 0.5);
  slope_ = (scheduler.number("max_shift", 1.15) - base) / static_cast<double>(most - fewest);
  intercept_ = base - slope_ * static_cast<double>(fewest);
}

double FlowSchedule::shifted(double time, const Shape& latents) const {
  constexpr double kLatentsInToken = 4;
  const auto positions = static_cast<double>(element_count({latents.begin() + 1, latents.end() - 1}));
  return time / (time + (1 - time) * std::exp(-intercept_ - slope_ * positions / kLatentsInToken));
}

}  // namespace brume
