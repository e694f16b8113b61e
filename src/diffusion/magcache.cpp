#include "diffusion/magcache.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace brume {

std::vector<bool> MagCache::skipped(Index steps) const {
  struct Drift {
    double ratio = 1;
    double error = 0;
  };
  std::array<Drift, 2> drifts;
  Index in_a_row = 0;
  std::vector<bool> skips(steps);
  const Index last = (std::ssize(ratios) / 2) - 1;
  for (Index step = std::max<Index>(static_cast<Index>(share_kept * static_cast<double>(steps)), 1);
       step < steps; ++step) {
    const Index nearest = std::lrint(static_cast<double>(step * last) / static_cast<double>(steps - 1));
    for (Index at = 2 * nearest; Drift& drift : drifts) {
      drift.ratio *= ratios[at++];
      drift.error += std::abs(1 - drift.ratio);
    }
    skips[step] = in_a_row++ < most_in_a_row && std::max(drifts[0].error, drifts[1].error) < most_error;
    if (skips[step]) continue;
    drifts = {};
    in_a_row = 0;
  }
  return skips;
}

}  // namespace brume
