#pragma once

#include "config/options.h"

namespace brume {

// The share of the peak learning rate at a step, counted from 0, of a run of `total` steps.
[[nodiscard]] double learning_rate_factor(const Options& options, Index step, Index total);

}  // namespace brume
