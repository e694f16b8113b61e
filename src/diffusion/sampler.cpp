#include "diffusion/sampler.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "diffusion/flow.h"
#include "diffusion/noise_schedule.h"
#include "diffusion/timesteps.h"
#include "diffusion/values.h"

namespace brume {
namespace {

// The denoiser, on float64 elements.
using Model = std::function<Values(const Values& x, double timestep)>;

// What a prediction says the noisy sample is made of.
struct Parts {
  Values clean;
  Values noise;

  [[nodiscard]] Values at(NoiseLevel level) const { return level.alpha * clean + level.sigma * noise; }
};

Parts separate(Prediction prediction, NoiseLevel level, const Values& x, const Values& output) {
  const auto [alpha, sigma] = level;
  switch (prediction) {
    case Prediction::Epsilon:
      return {.clean = (x - sigma * output) / alpha, .noise = output};
    case Prediction::Velocity:
      return {.clean = alpha * x - sigma * output, .noise = alpha * output + sigma * x};
    case Prediction::Sample:
      return {.clean = output, .noise = (x - alpha * output) / sigma};
  }
  std::unreachable();
}

NoiseLevel level_of(double ratio) {
  const double alpha = 1 / std::hypot(ratio, 1.0);
  return {.alpha = alpha, .sigma = ratio * alpha};
}

// The path of DDIM and PNDM: whole timesteps, each followed by a move of the same stride.
class Strides {
 public:
  Strides(SamplerKind kind, const ModelConfig& config, Index steps) : schedule_(config) {
    for (const double t : spaced_timesteps(kind, config, schedule_.size(), steps)) {
      timesteps_.push_back(static_cast<Index>(t));
    }
    stride_ = schedule_.size() / steps;
    if (!config.flag("set_alpha_to_one", kind == SamplerKind::Ddim)) end_ = schedule_[0];
    if (prediction() == Prediction::Epsilon && level(timesteps_.front()).alpha == 0) {
      config.refuse("prediction_type", "sampling starts from pure noise here, which needs v_prediction");
    }
  }

  [[nodiscard]] const std::vector<Index>& timesteps() const { return timesteps_; }
  [[nodiscard]] Index stride() const { return stride_; }
  [[nodiscard]] Prediction prediction() const { return schedule_.prediction(); }
  [[nodiscard]] NoiseLevel level(Index t) const { return t < 0 ? end_ : schedule_[t]; }

 private:
  NoiseSchedule schedule_;
  std::vector<Index> timesteps_;
  Index stride_ = 0;
  NoiseLevel end_;
};

// Song et al., 2020, without added noise.
class Ddim {
 public:
  Ddim(const ModelConfig& config, Index steps) : path_(SamplerKind::Ddim, config, steps) {
    config.require({{"thresholding", "false"}});
    // diffusers would also clip where the file is silent because its own class never clips, ruining latents.
    const std::string name = config.string("_class_name", "DDIMScheduler");
    if (config.flag("clip_sample", name.contains("DDIM") || name.contains("DDPM"))) {
      limit_ = config.positive("clip_sample_range", 1);
    }
  }

  [[nodiscard]] Index evaluations() const { return std::ssize(path_.timesteps()); }

  Values operator()(const Model& model, Values x) const {
    for (const Index t : path_.timesteps()) {
      Parts parts = separate(path_.prediction(), path_.level(t), x, model(x, static_cast<double>(t)));
      for (double& value : parts.clean) value = std::clamp(value, -limit_, limit_);
      x = parts.at(path_.level(t - path_.stride()));
    }
    return x;
  }

 private:
  Strides path_;
  double limit_ = std::numeric_limits<double>::infinity();
};

// Liu et al., 2022: DDIM's move along an Adams-Bashforth mix of the last four predictions. While there are
// too few, it takes one Heun step, or three Runge-Kutta steps.
class Pndm {
 public:
  Pndm(const ModelConfig& config, Index steps)
      : path_(SamplerKind::Pndm, config, steps), runge_kutta_(!config.flag("skip_prk_steps", false)) {
    if (path_.prediction() == Prediction::Sample) config.refuse("prediction_type", "PNDM cannot use it");
    if (runge_kutta_ && steps < 4) config.refuse("skip_prk_steps", "PNDM then needs at least 4 steps");
  }

  [[nodiscard]] Index evaluations() const {
    const Index steps = std::ssize(path_.timesteps());
    return steps + (runge_kutta_ ? 9 : std::min<Index>(steps - 1, 1));
  }

  Values operator()(const Model& model, Values x) const {
    const std::vector<Index>& timesteps = path_.timesteps();
    std::deque<Values> past;  // newest first
    for (std::size_t step = 0; step < timesteps.size(); ++step) {
      const Index t = timesteps[step];
      past.push_front(model(x, static_cast<double>(t)));
      if (past.size() > 4) past.pop_back();
      if (runge_kutta_ && step < 3) {
        x = runge_kutta(model, x, past.front(), t, timesteps[step + 1]);
      } else if (step == 0 && timesteps.size() > 1) {
        x = heun(model, x, past.front(), t, timesteps[1]);
      } else {
        x = move(x, adams_bashforth(past), t, t - path_.stride());
      }
    }
    return x;
  }

 private:
  [[nodiscard]] Values move(const Values& x, const Values& output, Index from, Index to) const {
    return separate(path_.prediction(), path_.level(from), x, output).at(path_.level(to));
  }

  [[nodiscard]] Values heun(const Model& model, const Values& x, const Values& first, Index t,
                            Index next) const {
    const Values second = model(move(x, first, t, t - path_.stride()), static_cast<double>(next));
    return move(x, (first + second) / 2.0, next + path_.stride(), next);
  }

  [[nodiscard]] Values runge_kutta(const Model& model, const Values& x, const Values& first, Index t,
                                   Index next) const {
    const Index half = path_.stride() / 2;
    const auto middle = static_cast<double>(next + half);
    const Values second = model(move(x, first, t, t - half), middle);
    const Values third = model(move(x, second, t, next + half), middle);
    const Values fourth = model(move(x, third, t, next), static_cast<double>(next));
    return move(x, (first + 2.0 * second + 2.0 * third + fourth) / 6.0, t, next);
  }

  static Values adams_bashforth(const std::deque<Values>& past) {
    if (past.size() == 1) return past[0];
    if (past.size() == 2) return (3.0 * past[0] - past[1]) / 2.0;
    if (past.size() == 3) return (23.0 * past[0] - 16.0 * past[1] + 5.0 * past[2]) / 12.0;
    return (55.0 * past[0] - 59.0 * past[1] + 37.0 * past[2] - 9.0 * past[3]) / 24.0;
  }

  Strides path_;
  bool runge_kutta_;
};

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

// Euler's method on a flow, over evenly spaced times that are then shifted.
struct FlowEuler {
  FlowSchedule schedule;
  Index steps;
  Shape shape;  // of the batch

  [[nodiscard]] Index evaluations() const { return steps; }

  Values operator()(const Model& model, Values x) const {
    const auto time = [&](Index left) {
      return schedule.shifted(static_cast<double>(left) / static_cast<double>(steps), shape);
    };
    for (Index left = steps; left > 0; --left)
      x += (time(left - 1) - time(left)) * model(x, time(left) * FlowSchedule::kTimesteps);
    return x;
  }
};

template <class Method>
Sampler on_arrays(const Method& method) {
  const auto run = [method](const Denoiser& denoise, const Array& noise) {
    const Model model = [&](const Values& x, double timestep) {
      const Array output = denoise(to_array(x, noise.shape()), static_cast<float>(timestep));
      if (output.shape() != noise.shape()) {
        fail("The denoiser turned {} into {}.", to_string(noise.shape()), to_string(output.shape()));
      }
      return to_values(output);
    };
    return to_array(method(model, to_values(noise)), noise.shape());
  };
  return {.evaluations = method.evaluations(), .run = run};
}

}  // namespace

std::optional<SamplerKind> sampler_of_class(std::string_view class_name) {
  constexpr std::string_view kFlax = "Flax";
  if (class_name.starts_with(kFlax)) class_name.remove_prefix(kFlax.size());
  if (class_name == "DDIMScheduler") return SamplerKind::Ddim;
  if (class_name == "PNDMScheduler") return SamplerKind::Pndm;
  if (class_name == "EulerDiscreteScheduler" || class_name == "FlowMatchEulerDiscreteScheduler")
    return SamplerKind::Euler;
  if (class_name == "DPMSolverMultistepScheduler") return SamplerKind::DpmSolver;
  return std::nullopt;
}

Sampler make_sampler(SamplerKind kind, const ModelConfig& scheduler, Index steps) {
  if (FlowSchedule::is_named_by(scheduler)) {
    if (kind != SamplerKind::Euler)
      fail<InputError>("This is a flow-matching model, whose only sampler is euler. Leave sampler unset.");
    return {steps, [schedule = FlowSchedule(scheduler), steps](const Denoiser& denoise, const Array& noise) {
              return on_arrays(FlowEuler{schedule, steps, noise.shape()}).run(denoise, noise);
            }};
  }
  switch (kind) {
    case SamplerKind::Ddim:
      return on_arrays(Ddim(scheduler, steps));
    case SamplerKind::Pndm:
      return on_arrays(Pndm(scheduler, steps));
    case SamplerKind::Euler:
      return on_arrays(Euler(scheduler, steps));
    case SamplerKind::DpmSolver:
      return on_arrays(DpmSolver(scheduler, steps));
  }
  std::unreachable();
}

}  // namespace brume
