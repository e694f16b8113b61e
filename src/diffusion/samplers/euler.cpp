#include <algorithm>
#include <cmath>

#include "diffusion/flow.h"
#include "diffusion/samplers/method.h"
#include "diffusion/timesteps.h"

namespace brume::samplers {
namespace {

// Karras et al., 2022, without added noise.
class Euler {
 public:
  Euler(const ModelConfig& config, Index steps)
      : schedule_(config), path_(noise_path(SamplerKind::Euler, config, schedule_, steps)) {
    config.require({{"interpolation_type", R"("linear")"}});
    // Except with leading timesteps, diffusers starts as if the first sample held no signal.
    if (read_spacing(SamplerKind::Euler, config) != Spacing::Leading) {
      start_scale_ = level_of(path_.ratios.front()).sigma;
    }
  }

  [[nodiscard]] Index evaluations() const { return std::ssize(path_.timesteps); }

  Values operator()(const Model& model, Values x) const {
    x *= start_scale_;
    for (std::size_t step = 0; step < path_.timesteps.size(); ++step) {
      const Values output = model(x, path_.timesteps[step]);
      x = separate(schedule_.prediction(), level_of(path_.ratios[step]), x, output)
              .at(level_of(path_.ratios[step + 1]));
    }
    return x / level_of(path_.ratios.back()).alpha;
  }

 private:
  NoiseSchedule schedule_;
  NoisePath path_;
  double start_scale_ = 1;
};

// Euler's method on a flow, over evenly spaced times that are then shifted.
struct FlowEuler {
  FlowSchedule schedule;
  Index steps;
  FlowSteps kind;

  [[nodiscard]] Index evaluations() const { return steps; }

  Values operator()(const Model& model, Values x) const {
    const double last = kind == FlowSteps::Equal
                            ? 1 / static_cast<double>(steps)
                            : schedule.shifted(1 / FlowSchedule::kTimesteps, model.shape);
    const auto intervals = static_cast<double>(std::max<Index>(steps - 1, 1));
    const auto time = [&](Index step) {
      if (step == steps) return 0.0;
      return schedule.shifted(std::lerp(1.0, last, static_cast<double>(step) / intervals), model.shape);
    };
    for (Index step = 0; step < steps; ++step)
      x += (time(step + 1) - time(step)) * model(x, time(step) * FlowSchedule::kTimesteps);
    return x;
  }
};

}  // namespace

Sampler euler(const ModelConfig& scheduler, Index steps, FlowSteps flow_steps) {
  if (FlowSchedule::is_named_by(scheduler))
    return on_arrays(FlowEuler{FlowSchedule(scheduler), steps, flow_steps});
  return on_arrays(Euler(scheduler, steps));
}

}  // namespace brume::samplers
