#include "diffusion/sampler.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

const Shape kClip{1, 1, 1, 1, 4};

ModelConfig wan_scheduler() {
  return {R"({"_class_name": "UniPCMultistepScheduler", "use_flow_sigmas": true,
                                    "prediction_type": "flow_prediction", "flow_shift": 3})",
          "scheduler"};
}

// The sample, and the timesteps on the way to it.
std::pair<Array, std::vector<double>> run_on_formula(const Sampler& sampler, const Shape& shape = kClip) {
  std::vector<double> timesteps;
  const auto formula = [&](const Array& x, float timestep) {
    timesteps.push_back(timestep);
    std::vector<float> y = x.to_vector<float>();
    for (float& value : y) value = 0.8F * std::tanh(value) + 0.2F * std::cos(timestep / 100);
    return Array::of(x.shape(), y);
  };
  const Array result = sampler.run(formula, Array::of<float>(shape, {-1.5, -0.25, 0.5, 2}));
  return {result, timesteps};
}

TEST(Sampler, FollowsDiffusersUnderManySettings) {
  const Json cases = read_json(fixture("models/reference/samplers.json"));
  ASSERT_GT(cases.size(), 50);
  for (const Json& example : cases) {
    const auto kind = static_cast<SamplerKind>(
        std::ranges::find(kSamplerNames, example["sampler"].get<std::string>()) - kSamplerNames.begin());
    const Sampler sampler = make_sampler(kind, ModelConfig(example["config"].dump(), "scheduler"),
                                         example["steps"], FlowSteps::ToLeastTime);
    const auto [result, timesteps] = run_on_formula(sampler);
    const double error =
        relative_error(result, Array::of(kClip, example["result"].get<std::vector<float>>()));
    EXPECT_LT(error, example["config"].contains("use_flow_sigmas") ? 1e-5 : 1e-3) << example;
    EXPECT_LT(
        relative_error(Array::of({std::ssize(timesteps)}, timesteps),
                       Array::of({sampler.evaluations}, example["timesteps"].get<std::vector<double>>())),
        1e-5)
        << example;
  }
}

TEST(Sampler, AcceptsTheInfinityThatPythonWritesAndRefusesWhatItLacks) {
  const ModelConfig saved(
      R"({"_class_name": "DPMSolverMultistepScheduler", "lambda_min_clipped": -Infinity})", "scheduler");
  EXPECT_EQ(make_sampler(SamplerKind::DpmSolver, ModelConfig(saved.text(), "again"), 7).evaluations, 7);
  EXPECT_TRUE(refuses(
      [&] { std::ignore = make_sampler(SamplerKind::DpmSolver, saved.with("solver_type", R"("heun")"), 7); },
      {"solver_type"}));
  EXPECT_TRUE(
      refuses([&] { std::ignore = make_sampler(SamplerKind::Ddim, saved, 1001); }, {"num_inference_steps"}));
}

TEST(Sampler, EulerTakesEqualStepsThroughAFlowWhateverItsShape) {
  const Sampler sampler = make_sampler(SamplerKind::Euler, wan_scheduler(), 4);
  EXPECT_EQ(run_on_formula(sampler, {1, 1, 1, 4}).second, (std::vector<double>{1000, 900, 750, 500}));
  EXPECT_EQ(run_on_formula(sampler, kClip).second, (std::vector<double>{1000, 900, 750, 500}));
}

// diffusers gives NaN under these settings.
TEST(Sampler, UniPcEndsWithoutNoiseAtFirstOrder) {
  const auto sample = [](const ModelConfig& scheduler) {
    return run_on_formula(make_sampler(SamplerKind::UniPc, scheduler, 30)).first;
  };
  const Array usual = sample(wan_scheduler());
  EXPECT_EQ(relative_error(sample(wan_scheduler().with("lower_order_final", "false")), usual), 0);
  EXPECT_LT(relative_error(sample(wan_scheduler().with("solver_type", R"("bh1")")), usual), 0.01);
}

TEST(Sampler, RefusesWhatCannotFollowAFlow) {
  using enum SamplerKind;
  for (const SamplerKind kind : {Ddim, Pndm, DpmSolver})
    EXPECT_TRUE(refuses([&] { std::ignore = make_sampler(kind, wan_scheduler(), 7); }, {"euler or unipc"}));
  for (const auto& [key, value] : {ModelConfig::Fixed{"solver_order", "4"},
                                   {"solver_type", R"("bh3")"},
                                   {"predict_x0", "false"},
                                   {"thresholding", "true"},
                                   {"solver_p", "{}"},
                                   {"use_karras_sigmas", "true"},
                                   {"shift_terminal", "0.1"},
                                   {"prediction_type", R"("epsilon")"}}) {
    EXPECT_TRUE(
        refuses([&] { std::ignore = make_sampler(UniPc, wan_scheduler().with(key, value), 7); }, {key}));
  }
}

}  // namespace
}  // namespace brume::testing
