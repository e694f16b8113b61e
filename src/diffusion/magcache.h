#pragma once

#include <span>
#include <vector>

#include "base/shape.h"

namespace brume {

// MagCache (Ma et al., 2025): what a transformer's blocks add to its tokens changes mostly in size from step
// to step, by ratios that do not depend on the prompt. While they stay near 1, the last addition is used
// again.
struct MagCache {
  std::span<const double> ratios;  // for each of any number of steps, with the prompt and without it
  double most_error;
  Index most_in_a_row;
  double share_kept;  // of the first steps

  [[nodiscard]] std::vector<bool> skipped(Index steps) const;  // for each; never the first
};

}  // namespace brume
