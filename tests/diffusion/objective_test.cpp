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

FlowSchedule flow(double shift) {
  const ModelConfig scheduler(R"({"_class_name": "FlowMatchEulerDiscreteScheduler"})", "scheduler");
  return FlowSchedule(FlowSchedule::with_shift(scheduler, shift));
}

TEST(FlowSchedule, TakesAFixedShiftInEitherKindOfFile) {
  for (const auto* text :
       {R"({"_class_name": "FlowMatchEulerDiscreteScheduler", "shift": 2, "use_dynamic_shifting": true})",
        R"({"_class_name": "UniPCMultistepScheduler", "use_flow_sigmas": true, "flow_shift": 5,
            "prediction_type": "flow_prediction"})"}) {
    const Schedule schedule = read_schedule(FlowSchedule::with_shift({text, "scheduler"}, 3));
    EXPECT_EQ(std::get<FlowSchedule>(schedule).shifted(0.5, {1, 3, 60, 104, 16}), 0.75) << text;
  }
  const ModelConfig discrete(R"({"_class_name": "UniPCMultistepScheduler"})", "scheduler");
  EXPECT_TRUE(refuses([&] { std::ignore = FlowSchedule::with_shift(discrete, 3); }, {"flow_shift"}));
}

TEST(Objective, ShiftsUniformTimesUnderWhichTheBellsMeanIsOne) {
  const Objective objective(flow(3),
                            {.favours_middle = true, .timestep_sampling = TimestepSampling::UniformShifted});
  const NoisedBatch batch = objective(Array(DType::F32, {8000, 1, 1, 1, 1}), 0);
  const auto timesteps = batch.timesteps.to_vector<double>();
  for (const auto& [share, timestep] : {std::pair{0.1, 250}, {0.25, 500}, {0.5, 750}, {0.75, 900}}) {
    const auto below = std::ranges::count_if(timesteps, [&](double t) { return t < timestep; });
    EXPECT_NEAR(static_cast<double>(below) / 8000, share, 0.02);
  }
  const auto weights = batch.loss_weights.to_vector<double>();
  EXPECT_NEAR(std::reduce(weights.begin(), weights.end()) / 8000, 1, 0.02);
}

TEST(Objective, WeightsEachClipByItsOwnTimestep) {
  const Objective objective(flow(5), {.favours_middle = true});
  const Shape shape{1, 2, 1, 1, 1};
  for (const auto& [timestep, weight] : {std::pair{0.0, 0.0}, {250, 1.25849}, {500, 1.79434}, {1000, 0}}) {
    const NoisedBatch batch =
        objective.mix(Array::of<float>(shape, {4, 0}), Array::of<float>(shape, {0, 8}), {&timestep, 1});
    EXPECT_NEAR(batch.loss_weights.to_vector<double>()[0], weight, 1e-5);
    EXPECT_EQ(batch.noisy_latents.to_vector<double>(), (std::vector{4 - timestep / 250, timestep / 125}));
    EXPECT_EQ(batch.target.to_vector<double>(), (std::vector<double>{-4, 8}));
  }
  EXPECT_TRUE(refuses([] { std::ignore = Objective(flow(5), {.snr_gamma = 5, .favours_middle = true}); },
                      {"snr_gamma", "disable_training_weights"}));
}

TEST(Objective, RefusesATimestepOutsideItsSchedule) {
  const Array latents(DType::F32, {1, 2});
  const NoiseSchedule brief(ModelConfig(R"({"num_train_timesteps": 500})", "scheduler"));
  for (const auto& [schedule, timestep] :
       {std::pair<Schedule, double>{brief, 500}, {brief, -1}, {flow(1), 1001}}) {
    EXPECT_TRUE(refuses([&] { std::ignore = Objective(schedule, {}).mix(latents, latents, {&timestep, 1}); },
                        {"timesteps_list"}));
  }
}

}  // namespace
}  // namespace brume::testing
