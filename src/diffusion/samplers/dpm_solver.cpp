#include <cmath>
#include <vector>

#include "diffusion/samplers/method.h"
#include "diffusion/timesteps.h"

namespace brume::samplers {
namespace {

// Lu et al., 2022: DPM-Solver++(2M), which extrapolates the clean sample from the last two steps.
class DpmSolver {
 public:
  DpmSolver(const ModelConfig& config, Index steps)
      : schedule_(config), path_(noise_path(SamplerKind::DpmSolver, config, schedule_, steps)) {
    config.require({{"solver_order", "2"},
                    {"thresholding", "false"},
                    {"use_lu_lambdas", "false"},
                    {"lambda_min_clipped", "-3.4028234663852886e38"}});
    // UniPC and DEIS files use these keys for their own methods.
    if (sampler_of_class(config.string("_class_name", "")) == SamplerKind::DpmSolver) {
      config.require({{"algorithm_type", R"("dpmsolver++")"}, {"solver_type", R"("midpoint")"}});
    }
    plain_last_step_ = path_.ratios.back() == 0 || config.flag("euler_at_final", false) ||
                       (config.flag("lower_order_final", true) && steps < 15);
  }

  [[nodiscard]] Index evaluations() const { return std::ssize(path_.timesteps); }

  Values operator()(const Model& model, Values x) const {
    const std::vector<double>& ratios = path_.ratios;
    Values previous;
    for (std::size_t step = 0; step < path_.timesteps.size(); ++step) {
      const NoiseLevel from = level_of(ratios[step]);
      const NoiseLevel to = level_of(ratios[step + 1]);
      const Values clean = separate(schedule_.prediction(), from, x, model(x, path_.timesteps[step])).clean;
      const double shrink = ratios[step + 1] / ratios[step];
      Values estimate = clean;
      if (step > 0 && (step + 1 < path_.timesteps.size() || !plain_last_step_)) {
        estimate += std::log(shrink) / std::log(ratios[step] / ratios[step - 1]) / 2 * (clean - previous);
      }
      x = to.sigma / from.sigma * x + to.alpha * (1 - shrink) * estimate;
      previous = clean;
    }
    return x;
  }

 private:
  NoiseSchedule schedule_;
  NoisePath path_;
  bool plain_last_step_ = true;
};

}  // namespace

Sampler dpm_solver(const ModelConfig& scheduler, Index steps) {
  return on_arrays(DpmSolver(scheduler, steps));
}

}  // namespace brume::samplers
