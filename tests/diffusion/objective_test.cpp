#include "diffusion/objective.h"

#include <algorithm>
#include <numeric>

#include "support/expect.h"

namespace brume::testing {
namespace {

NoisedBatch draw(const ObjectiveOptions& options, const Shape& shape, Index first_index = 0) {
  return Objective(NoiseSchedule(ModelConfig("{}", "scheduler")), options)(Array(DType::F32, shape), 3,
                                                                           first_index);
}

TEST(Objective, TimestepBiasMultipliesTheOddsOfItsRange) {
  using enum TimestepBias::Strategy;
  for (const auto& [strategy, begin, share] :
       {std::tuple{None, 0, 0.25}, {Earlier, 0, 0.5}, {Later, 750, 0.5}, {Range, 300, 0.5}}) {
    const auto timesteps =
        draw({.timestep_bias = {strategy, 3, 300, 550}}, {4000, 1}).timesteps.to_vector<int>();
    const auto inside =
        std::ranges::count_if(timesteps, [&](int t) { return t >= begin && t < begin + 250; });
    EXPECT_NEAR(static_cast<double>(inside) / 4000, share, 0.03);
  }
}

TEST(Objective, NoiseOffsetShiftsEachChannelOfEachSample) {
  const Shape shape{2000, 3, 2};
  const auto plain = draw({}, shape).noise.to_vector<double>();
  const auto shifted = draw({.noise_offset = 0.5}, shape).noise.to_vector<double>();
  double variance = 0;
  for (std::size_t i = 0; i < plain.size(); i += 6) {
    const auto shift = [&](int at) { return shifted[i + at] - plain[i + at]; };
    ASSERT_NEAR(shift(0), shift(4), 1e-6);
    ASSERT_NE(shift(0), shift(1));
    variance += shift(0) * shift(0) / 2000;
  }
  EXPECT_NEAR(variance, 0.25, 0.025);
}

TEST(Objective, ASamplesDrawsDependOnlyOnItsPlaceInTheStep) {
  EXPECT_EQ(relative_error(draw({}, {4, 5}).noisy_latents.row(3), draw({}, {2, 5}, 2).noisy_latents.row(1)),
            0);
}

}  // namespace
}  // namespace brume::testing
