#include <algorithm>
#include <deque>
#include <limits>
#include <vector>

#include "diffusion/samplers/method.h"
#include "diffusion/timesteps.h"

namespace brume::samplers {
namespace {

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

}  // namespace

Sampler ddim(const ModelConfig& scheduler, Index steps) { return on_arrays(Ddim(scheduler, steps)); }
Sampler pndm(const ModelConfig& scheduler, Index steps) { return on_arrays(Pndm(scheduler, steps)); }

}  // namespace brume::samplers
