#include "diffusion/timesteps.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace brume {
namespace {

constexpr std::array<std::string_view, 3> kSpacingNames{"linspace", "leading", "trailing"};

enum class FinalNoise : std::uint8_t { Zero, Least };
constexpr std::array<std::string_view, 2> kFinalNoiseNames{"zero", "sigma_min"};

// sigma / alpha at each training timestep. Pure noise gets the finite stand-in that diffusers gives it.
std::vector<double> training_ratios(const NoiseSchedule& schedule) {
  std::vector<double> ratios(schedule.size());
  for (Index t = 0; t < schedule.size(); ++t) {
    ratios[t] = schedule[t].alpha > 0 ? schedule[t].sigma / schedule[t].alpha : std::sqrt(0x1p24 - 1);
  }
  return ratios;
}

double ratio_at(const std::vector<double>& ratios, double timestep) {
  const double below = std::floor(timestep);
  return std::lerp(ratios[static_cast<Index>(below)], ratios[static_cast<Index>(std::ceil(timestep))],
                   timestep - below);
}

// The inverse, interpolating between logarithms.
double timestep_at(const std::vector<double>& ratios, double ratio) {
  const auto above = std::upper_bound(ratios.begin() + 1, ratios.end() - 1, ratio);
  const auto below = above - 1;
  const double share = std::log(ratio / *below) / std::log(*above / *below);
  return static_cast<double>(below - ratios.begin()) + std::clamp(share, 0.0, 1.0);
}

// Spaces the ratios' seventh roots evenly (Karras et al., 2022).
void respace_as_karras(NoisePath& path, const std::vector<double>& ratios, double most, double least) {
  constexpr double kRho = 7;
  const auto intervals = static_cast<double>(std::max<Index>(std::ssize(path.timesteps) - 1, 1));
  for (std::size_t i = 0; i < path.timesteps.size(); ++i) {
    const double share = static_cast<double>(i) / intervals;
    path.ratios[i] = std::pow(std::lerp(std::pow(most, 1 / kRho), std::pow(least, 1 / kRho), share), kRho);
    path.timesteps[i] = timestep_at(ratios, path.ratios[i]);
  }
}

}  // namespace

Spacing read_spacing(SamplerKind kind, const ModelConfig& scheduler) {
  const bool leads = kind == SamplerKind::Ddim || kind == SamplerKind::Pndm;
  return scheduler.choice("timestep_spacing", leads ? Spacing::Leading : Spacing::Linspace, kSpacingNames);
}

bool ends_without_noise(const ModelConfig& scheduler) {
  return scheduler.choice("final_sigmas_type", FinalNoise::Zero, kFinalNoiseNames) == FinalNoise::Zero;
}

std::vector<double> spaced_timesteps(SamplerKind kind, const ModelConfig& scheduler, Index train_steps,
                                     Index steps) {
  if (steps < 1 || steps > train_steps) {
    fail<InputError>("num_inference_steps is {}, but it must be from 1 to the {} timesteps of {}.", steps,
                     train_steps, scheduler.name());
  }
  const Spacing spacing = read_spacing(kind, scheduler);
  const Index offset = scheduler.integer("steps_offset", 0, {.least = 0, .most = train_steps - 1});
  // DPM-Solver++ and UniPC space one point more, and drop the one at zero.
  const Index points = kind == SamplerKind::DpmSolver || kind == SamplerKind::UniPc ? steps + 1 : steps;
  const auto total = static_cast<double>(train_steps);

  // The arithmetic is in NumPy's order, which decides the way that halves round.
  const auto timestep = [&](Index step) {
    const Index point = points - 1 - step;
    if (spacing == Spacing::Leading) {
      const Index stride = train_steps / points;
      return static_cast<double>(point * stride + offset);
    }
    if (spacing == Spacing::Trailing) {
      const double stride = total - (total - total / static_cast<double>(steps));
      return std::nearbyint(total - static_cast<double>(step) * stride) - 1;
    }
    const double stride = (total - 1) / static_cast<double>(std::max<Index>(points - 1, 1));
    const double exact = std::min(static_cast<double>(point) * stride, total - 1);
    return kind == SamplerKind::Euler ? exact : std::nearbyint(exact);
  };
  std::vector<double> timesteps(steps);
  for (Index step = 0; step < steps; ++step) timesteps[step] = timestep(step);

  if (timesteps.front() >= total || std::ranges::adjacent_find(timesteps) != timesteps.end()) {
    fail<InputError>("num_inference_steps is {}, which does not fit the {} timesteps of {}. Use fewer.",
                     steps, train_steps, scheduler.name());
  }
  return timesteps;
}

NoisePath noise_path(SamplerKind kind, const ModelConfig& scheduler, const NoiseSchedule& schedule,
                     Index steps) {
  scheduler.require({{"use_exponential_sigmas", "false"}, {"use_beta_sigmas", "false"}});
  const std::vector<double> ratios = training_ratios(schedule);
  NoisePath path{.timesteps = spaced_timesteps(kind, scheduler, schedule.size(), steps)};
  for (const double timestep : path.timesteps) path.ratios.push_back(ratio_at(ratios, timestep));

  double least = ratios.front();
  if (scheduler.flag("use_karras_sigmas", false)) {
    scheduler.require({{"sigma_min", "null"}, {"sigma_max", "null"}});
    if (kind == SamplerKind::Euler) {
      respace_as_karras(path, ratios, path.ratios.front(), path.ratios.back());
    } else {
      // The others span the whole schedule, and have only whole timesteps.
      respace_as_karras(path, ratios, ratios.back(), ratios.front());
      const bool truncates =
          kind == SamplerKind::DpmSolver && scheduler.string("beta_schedule", "") == "squaredcos_cap_v2";
      for (double& t : path.timesteps) t = truncates ? std::trunc(t) : std::nearbyint(t);
      if (kind == SamplerKind::UniPc) least = path.ratios.back();
    }
  }
  path.ratios.push_back(ends_without_noise(scheduler) ? 0 : least);
  return path;
}

}  // namespace brume
