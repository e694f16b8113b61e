#pragma once

#include "base/array.h"

namespace brume {

// For the sum of the magnitudes of Sobel's two derivatives. Weak edges count only where they join a strong
// one.
struct EdgeThresholds {
  int weak;
  int strong;
};

// Canny's edges, white on black, as OpenCV finds them. Both are U8 [height, width, 3].
[[nodiscard]] Array canny_edges(const Array& picture, EdgeThresholds thresholds);

}  // namespace brume
