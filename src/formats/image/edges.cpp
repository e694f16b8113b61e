#include "formats/image/edges.h"

#include <algorithm>
#include <cstdlib>
#include <numbers>

namespace brume {
namespace {

struct Slope {
  int across = 0;
  int down = 0;

  [[nodiscard]] int size() const { return std::abs(across) + std::abs(down); }
};

// Of the steepest channel. The picture's border is repeated.
Slope slope_at(const Array& picture, std::span<const std::uint8_t> bytes, Index y, Index x) {
  const Index height = picture.shape()[0];
  const Index width = picture.shape()[1];
  Slope steepest;
  for (Index channel = 0; channel < 3; ++channel) {
    const auto at = [&](Index dy, Index dx) -> int {
      const Index place =
          (std::clamp<Index>(y + dy, 0, height - 1) * width) + std::clamp<Index>(x + dx, 0, width - 1);
      return bytes[(3 * place) + channel];
    };
    Slope slope;
    for (const int side : {-1, 0, 1}) {
      const int weight = side == 0 ? 2 : 1;
      slope.across += weight * (at(side, 1) - at(side, -1));
      slope.down += weight * (at(1, side) - at(-1, side));
    }
    if (slope.size() > steepest.size()) steepest = slope;
  }
  return steepest;
}

// Whether it is steeper than both neighbours along its own direction. Of two that tie in a row or a column,
// the first is.
bool is_ridge(const std::vector<Slope>& slopes, Index at, Index row) {
  constexpr double kTanOfEighth = std::numbers::sqrt2 - 1;  // of a half turn
  const Slope slope = slopes[at];
  const auto beats = [&](Index step, int ties) {
    return slope.size() > slopes[at - step].size() && slope.size() + ties > slopes[at + step].size();
  };
  if (std::abs(slope.down) < kTanOfEighth * std::abs(slope.across)) return beats(1, 1);
  if (std::abs(slope.across) < kTanOfEighth * std::abs(slope.down)) return beats(row, 1);
  return beats((slope.across < 0) == (slope.down < 0) ? row + 1 : row - 1, 0);
}

}  // namespace

Array canny_edges(const Array& picture, EdgeThresholds thresholds) {
  const Index height = picture.shape()[0];
  const Index width = picture.shape()[1];
  const Index row = width + 2;  // with a flat margin all around
  const std::span bytes = picture.values<std::uint8_t>();
  std::vector<Slope> slopes((height + 2) * row);
  std::vector<Index> pending;
  for (Index y = 0; y < height; ++y)
    for (Index x = 0; x < width; ++x) {
      const Index at = ((y + 1) * row) + x + 1;
      slopes[at] = slope_at(picture, bytes, y, x);
      if (slopes[at].size() > thresholds.strong) pending.push_back(at);
    }

  const Array edges(DType::U8, picture.shape());
  const std::span drawn = edges.values<std::uint8_t>();
  while (!pending.empty()) {
    const Index at = pending.back();
    pending.pop_back();
    if (slopes[at].size() <= thresholds.weak || !is_ridge(slopes, at, row)) continue;
    const std::span pixel = drawn.subspan(3 * ((((at / row) - 1) * width) + (at % row) - 1), 3);
    if (pixel.front() != 0) continue;
    std::ranges::fill(pixel, 255);
    for (const Index step : {Index{1}, row - 1, row, row + 1})
      pending.insert(pending.end(), {at - step, at + step});
  }
  return edges;
}

}  // namespace brume
