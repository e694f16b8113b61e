#include "jobs/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace brume {

double learning_rate_factor(const Options& options, Index step, Index total) {
  const auto now = static_cast<double>(step);
  const auto length = static_cast<double>(options.learning_rate_schedule_steps.value_or(total));
  const double warmup = std::trunc(length * options.warmup_steps_fraction);
  if (now < warmup) return now / warmup;
  const double progress = std::min((now - warmup) / std::max(length - warmup, 1.0), 1.0);
  if (options.lr_schedule == Options::LrSchedule::Cosine)
    return (1 + std::cos(std::numbers::pi * progress)) / 2;
  return options.lr_schedule == Options::LrSchedule::Linear ? 1 - progress : 1;
}

}  // namespace brume
