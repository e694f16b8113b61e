#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "diffusion/guidance_cache.h"
#include "diffusion/magcache.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

std::string marks(Index steps, const std::function<bool(Index)>& is_cut_short) {
  std::string text;
  for (Index step = 0; step < steps; ++step) text += is_cut_short(step) ? '.' : '#';
  return text;
}

TEST(GuidanceCache, CoversFourStepsInFiveAfterTheFirstThird) {
  EXPECT_EQ(marks(30, [](Index step) { return GuidanceCache(30, 480).covers(step); }),
            "###########....#....#....#..##");
  EXPECT_EQ(marks(30, [](Index step) { return GuidanceCache(30, 720).covers(step); }),
            "###########....#....#....#.###");
}

TEST(GuidanceCache, BoostsTheGapsLowFrequenciesEarlyAndItsHighOnesLate) {
  constexpr Index kHeight = 8;
  constexpr Index kWidth = 16;
  // A wave of the highest frequencies that count as low, and one just past them along each axis.
  const auto waves = [](double low, double high) {
    Values values(kHeight * kWidth);
    for (Index y = 0; y < kHeight; ++y)
      for (Index x = 0; x < kWidth; ++x) {
        const auto wave = [&](Index down, Index across) {
          return std::sin(2 * std::numbers::pi * static_cast<double>((down * y * 2) + (across * x)) / kWidth);
        };
        values[(y * kWidth) + x] = (low * wave(1, 1)) + (high * (wave(2, 0) + wave(0, 2)));
      }
    return to_array(values, {1, kHeight, kWidth, 1});
  };
  GuidanceCache cache(30, 480);
  cache.keep(waves(3, 3), waves(2, 2));
  EXPECT_LT(relative_error(cache.unprompted(waves(5, 7), 14), waves(6.2, 8)), 1e-6);
  EXPECT_LT(relative_error(cache.unprompted(waves(5, 7), 16), waves(6, 8.2)), 1e-6);
}

TEST(MagCache, SkipsUntilTheErrorOrTheRunIsTooLong) {
  const auto schedule = [](const std::vector<double>& ratios, Index most_in_a_row, double share_kept) {
    const std::vector<bool> skipped = MagCache{ratios, 0.12, most_in_a_row, share_kept}.skipped(10);
    return marks(10, [&](Index step) { return skipped[step]; });
  };
  EXPECT_EQ(schedule({1, 1}, 3, 0.2), "##...#...#");
  EXPECT_EQ(schedule({1, 0.97}, 5, 0.2), "##..#..#..");
  EXPECT_EQ(schedule({1, 1, 0.5, 1}, 9, 0), "#....#####");
}

}  // namespace
}  // namespace brume::testing
