#pragma once

#include <string_view>
#include <vector>

#include "base/shape.h"

namespace brume::video {

// When each frame of a file is on show, in seconds from the first.
struct Timeline {
  std::vector<double> starts;
  double end = 0;
  double rounding = 0;  // a start may be late by so much

  [[nodiscard]] Index frame_at(double seconds) const;
};

inline constexpr double kCoarsestRounding = 0.00501;  // GIF's, whose times are in hundredths

// Goes through all packets and decodes none.
[[nodiscard]] Timeline read_timeline(std::string_view bytes);

}  // namespace brume::video
