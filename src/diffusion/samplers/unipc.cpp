#include <algorithm>
#include <cmath>
#include <deque>
#include <span>
#include <vector>

#include "diffusion/flow.h"
#include "diffusion/samplers/method.h"
#include "diffusion/timesteps.h"

namespace brume::samplers {
namespace {

// The last three belong to other solvers, in whose files diffusers reads them as bh2.
enum class Variant : std::uint8_t { Bh1, Bh2, Midpoint, Heun, LogRho };
constexpr std::array<std::string_view, 5> kVariantNames{"bh1", "bh2", "midpoint", "heun", "logrho"};

// The clean sample as the model saw it from one noise level.
struct Estimate {
  NoiseLevel level;
  Values clean;
};

double log_ratio(NoiseLevel level) { return std::log(level.sigma / level.alpha); }

// The weights w for which the sum of w[k] * nodes[k]^i is moments[i], for each i.
std::vector<double> solve_vandermonde(std::span<const double> nodes, std::span<const double> moments) {
  std::vector<double> weights;
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    // Each pass takes one other node out of the equations.
    std::vector<double> sums(moments.begin(), moments.end());
    for (std::size_t other = 0; other < nodes.size(); ++other) {
      if (other == k) continue;
      for (std::size_t i = 0; i + 1 < sums.size(); ++i)
        sums[i] = (sums[i + 1] - nodes[other] * sums[i]) / (nodes[k] - nodes[other]);
      sums.pop_back();
    }
    weights.push_back(sums.front());
  }
  return weights;
}

class DiscretePath {
 public:
  DiscretePath(const ModelConfig& config, Index steps)
      : schedule_(config), path_(noise_path(SamplerKind::UniPc, config, schedule_, steps)) {}

  [[nodiscard]] double timestep(Index step, const Shape&) const { return path_.timesteps[step]; }
  [[nodiscard]] NoiseLevel level(Index step, const Shape&) const { return level_of(path_.ratios[step]); }
  [[nodiscard]] Values clean(NoiseLevel level, const Values& x, const Values& output) const {
    return separate(schedule_.prediction(), level, x, output).clean;
  }

 private:
  NoiseSchedule schedule_;
  NoisePath path_;
};

class FlowPath {
 public:
  FlowPath(const ModelConfig& config, Index steps)
      : schedule_(config), steps_(steps), ends_clean_(ends_without_noise(config)) {}

  [[nodiscard]] double timestep(Index step, const Shape& latents) const {
    return std::trunc(time(step, latents) * FlowSchedule::kTimesteps);
  }
  [[nodiscard]] NoiseLevel level(Index step, const Shape& latents) const {
    if (step == steps_ && ends_clean_) return {};
    // diffusers keeps times in float32, which changes the first alpha by a hundredth.
    const double sigma = static_cast<float>(time(std::min(step, steps_ - 1), latents));
    return {.alpha = 1 - sigma, .sigma = sigma};
  }
  [[nodiscard]] static Values clean(NoiseLevel level, const Values& x, const Values& output) {
    return x - level.sigma * output;
  }

 private:
  // The arithmetic is in NumPy's order, which decides the timestep where it is all but whole.
  [[nodiscard]] double time(Index step, const Shape& latents) const {
    constexpr double kLeastSignal = 1e-6;  // pure noise has no log_ratio
    const double stride = (1 / FlowSchedule::kTimesteps - 1) / static_cast<double>(steps_);
    return schedule_.shifted(static_cast<double>(step) * stride + 1, latents) -
           (step == 0 ? kLeastSignal : 0);
  }

  FlowSchedule schedule_;
  Index steps_;
  bool ends_clean_;
};

// Zhao et al., 2023. A step is extrapolated from the last estimates of the clean sample, and then taken again
// with the estimate from where it led, which the next step needs anyway.
template <class Route>
class UniPc {
 public:
  UniPc(const ModelConfig& config, Index steps)
      : path_(config, steps),
        steps_(steps),
        order_(config.integer("solver_order", 2, {.least = 1, .most = 3})),
        variant_(config.choice("solver_type", Variant::Bh2, kVariantNames)),
        lowers_final_order_(config.flag("lower_order_final", true)),
        uncorrected_steps_(config.numbers("disable_corrector")) {
    config.require({{"predict_x0", "true"}, {"thresholding", "false"}, {"solver_p", "null"}});
  }

  [[nodiscard]] Index evaluations() const { return steps_; }

  Values operator()(const Model& model, Values x) const {
    const auto estimate_at = [&](Index step, const Values& sample) {
      const NoiseLevel level = path_.level(step, model.shape);
      return Estimate{level, path_.clean(level, sample, model(sample, path_.timestep(step, model.shape)))};
    };
    std::deque<Estimate> known{estimate_at(0, x)};  // the newest first
    for (Index step = 0;; ++step) {
      const Index order = lowers_final_order_ ? std::min(order_, steps_ - step) : order_;
      known.resize(std::min(std::ssize(known), order));
      const NoiseLevel to = path_.level(step + 1, model.shape);
      Values predicted = move(x, known, to);
      if (step + 1 == steps_) return predicted;

      known.push_back(estimate_at(step + 1, predicted));
      const bool corrects = !std::ranges::contains(uncorrected_steps_, static_cast<double>(step));
      x = corrects ? move(x, known, to) : std::move(predicted);
      std::ranges::rotate(known, known.end() - 1);
    }
  }

 private:
  // From the level of the first estimate. Each of the others raises the order by one.
  [[nodiscard]] Values move(const Values& x, const std::deque<Estimate>& known, NoiseLevel to) const {
    const auto& [from, clean] = known.front();
    const double h = log_ratio(to) - log_ratio(from);
    Values moved = to.sigma / from.sigma * x - to.alpha * std::expm1(h) * clean;
    if (h == 0 || to.sigma == 0) return moved;  // only the first order has a limit here

    const double scale = variant_ == Variant::Bh1 ? h : std::expm1(h);  // the paper's B(h)
    std::vector<double> nodes;                                          // in lengths of this step
    std::vector<double> moments;
    double remainder = std::expm1(h);  // of the exponential's series, over a power of h
    double factorial = 1;
    for (std::size_t k = 1; k < known.size(); ++k) {
      nodes.push_back((log_ratio(known[k].level) - log_ratio(from)) / h);
      factorial *= static_cast<double>(k);
      remainder = remainder / h - 1 / factorial;
      moments.push_back(remainder * factorial / scale);
    }
    const std::vector<double> weights =
        nodes.size() == 1 ? std::vector{0.5} : solve_vandermonde(nodes, moments);
    for (std::size_t k = 0; k < nodes.size(); ++k)
      moved -= to.alpha * scale * weights[k] / nodes[k] * (known[k + 1].clean - clean);
    return moved;
  }

  Route path_;
  Index steps_;
  Index order_;
  Variant variant_;
  bool lowers_final_order_;
  std::vector<double> uncorrected_steps_;
};

}  // namespace

Sampler unipc(const ModelConfig& scheduler, Index steps) {
  if (FlowSchedule::is_named_by(scheduler)) return on_arrays(UniPc<FlowPath>(scheduler, steps));
  return on_arrays(UniPc<DiscretePath>(scheduler, steps));
}

}  // namespace brume::samplers
