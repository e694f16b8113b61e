#include "diffusion/flow.h"

#include <cmath>
#include <format>

#include "base/error.h"

namespace brume {
namespace {

// The other classes serve a flow only if told to. A file may hold stale keys of the class it was made from.
bool is_only_for_flows(const ModelConfig& scheduler) {
  return scheduler.string("_class_name", "") == "FlowMatchEulerDiscreteScheduler";
}

std::string_view shift_key(const ModelConfig& scheduler) {
  return is_only_for_flows(scheduler) ? "shift" : "flow_shift";
}

}  // namespace

bool FlowSchedule::is_named_by(const ModelConfig& scheduler) {
  return is_only_for_flows(scheduler) || scheduler.flag("use_flow_sigmas", false);
}

ModelConfig FlowSchedule::with_shift(const ModelConfig& scheduler, double shift) {
  if (!is_named_by(scheduler))
    fail<InputError>("flow_shift is for flow-matching models, and {} is not of one. Leave it unset.",
                     scheduler.name());
  return scheduler.with(shift_key(scheduler), std::format("{}", shift)).with("use_dynamic_shifting", "false");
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
  if (!is_only_for_flows(scheduler) && scheduler.string("prediction_type", "") != "flow_prediction")
    scheduler.refuse("prediction_type", "with use_flow_sigmas Brume implements only flow_prediction");
  if (!scheduler.flag("use_dynamic_shifting", false)) {
    shift_ = scheduler.positive(shift_key(scheduler), 1);
    return;
  }
  const Index fewest = scheduler.integer("base_image_seq_len", 256);
  const Index most = scheduler.integer("max_image_seq_len", 4096, {fewest + 1, ModelConfig::kWidth.most});
  const double base = scheduler.number("base_shift", 0.5);
  slope_ = (scheduler.number("max_shift", 1.15) - base) / static_cast<double>(most - fewest);
  shift_ = std::exp(base - slope_ * static_cast<double>(fewest));
}

double FlowSchedule::shifted(double time, const Shape& latents) const {
  constexpr double kLatentsInToken = 4;
  const auto positions = static_cast<double>(element_count({latents.begin() + 1, latents.end() - 1}));
  const double shift = shift_ * std::exp(slope_ * positions / kLatentsInToken);
  return shift * time / (1 + (shift - 1) * time);
}

}  // namespace brume
