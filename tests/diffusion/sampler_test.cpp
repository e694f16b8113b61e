#include "diffusion/sampler.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

TEST(Sampler, FollowsDiffusersUnderManySettings) {
  const Json cases = read_json(fixture("models/reference/samplers.json"));
  ASSERT_GT(cases.size(), 50);
  for (const Json& example : cases) {
    const auto kind = static_cast<SamplerKind>(
        std::ranges::find(kSamplerNames, example["sampler"].get<std::string>()) - kSamplerNames.begin());
    const Sampler sampler =
        make_sampler(kind, ModelConfig(example["config"].dump(), "scheduler"), example["steps"]);
    std::vector<double> timesteps;
    const auto formula = [&](const Array& x, float timestep) {
      timesteps.push_back(timestep);
      std::vector<float> y = x.to_vector<float>();
      for (float& value : y) value = 0.8F * std::tanh(value) + 0.2F * std::cos(timestep / 100);
      return Array::of(x.shape(), y);
    };
    const Array result = sampler.run(formula, Array::of<float>({4}, {-1.5, -0.25, 0.5, 2}));
    EXPECT_LT(relative_error(result, Array::of({4}, example["result"].get<std::vector<float>>())), 1e-3)
        << example;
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

}  // namespace
}  // namespace brume::testing
