#pragma once

#include "diffusion/values.h"

namespace brume {

// FasterCache's way to save guidance's second evaluation (Lv et al., 2025): the gap between the two
// predictions changes slowly, so an earlier one stands in for it. Predictions are [..., height, width,
// channels].
class GuidanceCache {
 public:
  GuidanceCache(Index steps, Index height_in_pixels);

  [[nodiscard]] bool covers(Index step) const;  // if not, keep() is given both predictions
  void keep(const Array& unprompted, const Array& prompted);
  [[nodiscard]] Array unprompted(const Array& prompted, Index step) const;

 private:
  Index steps_;
  Index end_;  // of the steps that it may cover
  Values gap_;
};

}  // namespace brume
