#include <nlohmann/json.hpp>

#include "base/json.h"
#include "cli/program.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

class Check : public CommandLine {
 protected:
  [[nodiscard]] Json checked(const std::string& options, int expected = 0) const {
    const auto [status, output] = shell(std::format("$brume check tiny.yml --json {} 2>log", options));
    EXPECT_EQ(status, expected) << output;
    return Json::parse(output);
  }

  [[nodiscard]] std::vector<std::string> errors(const std::string& options) const {
    std::vector<std::string> all;
    for (const Json report = checked(options, 2); const Json& problem : report.at("problems"))
      if (problem.at("level") == "error") all.push_back(problem.at("message"));
    return all;
  }
};

TEST_F(Check, ASoundSetUpGetsItsFiguresAndLeavesNothingBehind) {
  const std::string options = "per_device_batch_size=2 gradient_accumulation_steps=3";
  const Json report = checked(options);
  EXPECT_THAT(report.at("problems"), IsEmpty());
  EXPECT_FALSE(std::filesystem::exists(folder_ / "runs"));
  EXPECT_EQ(report["data"]["samples"], 3);
  EXPECT_EQ(report["work"]["batch"], 6);
  EXPECT_GT(report["work"]["seconds"], 0);
  const double weights = 4 * report["model"]["trained_weights"].get<double>();
  EXPECT_EQ(report["memory"]["weights"], weights);
  EXPECT_NEAR(report["memory"]["optimiser"].get<double>() / weights, 2, 0.01);
  EXPECT_THAT(succeed("check tiny.yml"),
              AllOf(HasSubstr("The largest buffers"), HasSubstr("No problems found")));

  succeed("train tiny.yml");
  EXPECT_NEAR(
      metric("tiny", "perf/per_device_tflops")[0] * 6e12 / report["work"]["flops_per_step"].get<double>(), 1,
      1e-6);
  EXPECT_EQ(checked("max_train_steps=10")["work"]["steps"], 6);
}

TEST_F(Check, ATinyModelsFiguresAreLegibleAndGivenOnce) {
  const std::string output = succeed("check tiny.yml lora_rank=1");
  EXPECT_THAT(output, AllOf(HasSubstr("Hardware:"), HasSubstr(" MFLOP"), HasSubstr(" kB")));
  EXPECT_EQ(output.find("Hardware:"), output.rfind("Hardware:"));
  EXPECT_FALSE(output.contains(" 0.0 ")) << output;
}

TEST_F(Check, EveryProblemIsListedAtOnceAndTrainListsThemToo) {
  std::filesystem::remove(folder_ / "photos/1.txt");
  std::filesystem::resize_file(folder_ / "model/vae/diffusion_pytorch_model.safetensors", 100);
  const std::string options = "per_device_batch_size=0.5 output_dir=tiny.yml/runs ";
  const auto of_files = {HasSubstr("1.png"), HasSubstr("vae/diffusion_pytorch_model"),
                         HasSubstr("per_device_batch_size=1"), HasSubstr("output_dir")};
  std::vector<::testing::Matcher<std::string>> all(of_files.begin(), of_files.end());
  EXPECT_THAT(errors(options), ::testing::UnorderedElementsAreArray(all));
  EXPECT_TRUE(is_refused("train tiny.yml " + options,
                         {"There are 4 problems", "1.png", "vae/", "per_device_batch_size=1", "output_dir"}));

  const std::string bad_options = "learnig_rate=1 seed=-1 eval_every=5";
  all.append_range(std::array{HasSubstr("learning_rate"), HasSubstr("seed"), HasSubstr("eval_data_dir")});
  EXPECT_THAT(errors(options + bad_options), ::testing::UnorderedElementsAreArray(all));
  EXPECT_TRUE(is_refused("train tiny.yml " + bad_options, {"There are 3 problems"}));
}

TEST_F(Check, AMissingModelOrDeviceDoesNotHideTheData) {
  std::filesystem::remove(folder_ / "photos/1.txt");
  EXPECT_THAT(
      errors("hardware=gpu pretrained_model_name_or_path=./nowhere eval_every=1 eval_data_dir=absent"),
      UnorderedElementsAre(HasSubstr("hardware=auto"), HasSubstr("nowhere"),
                           HasSubstr("eval_data_dir is absent"), HasSubstr("1.png")));
  EXPECT_THAT(
      errors("cpu_device_count=3 ici_tensor_parallelism=3 per_device_batch_size=0.1 default_caption=a"),
      UnorderedElementsAre(HasSubstr("Set ici_tensor_parallelism"), HasSubstr("Try per_device_batch_size")));
}

TEST_F(Check, LackOfMemoryOrDiskAndAnotherRunsCheckpointAreErrors) {
  EXPECT_THAT(
      errors("memory_limit_gb=0.0001 checkpoint_every=1 keep_checkpoints=-1 max_train_steps=100000000000"),
      UnorderedElementsAre(HasSubstr("optimizer=adafactor"), HasSubstr("keep_checkpoints")));
  succeed("train tiny.yml");
  EXPECT_THAT(errors("max_train_steps=8 optimizer=adafactor"), UnorderedElementsAre(HasSubstr("run_name")));
}

TEST_F(Check, PredictedMemoryIsWithinATenthOfThePeak) {
  for (const auto& [model, options] :
       {std::pair{"sd1", "resolution=256 per_device_batch_size=4"},
        {"sd2", "resolution=256 per_device_batch_size=8 remat_policy=full"},
        {"sdxl",
         "resolution=256 per_device_batch_size=4 lora_rank=4 cache_latents_text_encoder_outputs=false"},
        {"flux", "resolution=192 per_device_batch_size=8 optimizer=adafactor"},
        {"wan/t2v", "resolution=256 per_device_batch_size=16 sample_every=1"}}) {
    use_model(model);
    const std::string all = std::format("max_train_steps=2 num_inference_steps=1 {}", options);
    const double predicted = checked(all)["memory"]["peak"];
    EXPECT_NEAR(predicted / static_cast<double>(peak_memory("train tiny.yml " + all)), 1, 0.1)
        << model << ' ' << predicted;
  }
}

TEST_F(Check, OverfittingOneBatchProvesLearningOrNamesTheRate) {
  const Json report = checked("--overfit");
  EXPECT_EQ(report["overfit"]["learnt"], true);
  EXPECT_LT(report["overfit"]["last_loss"], 0.7 * report["overfit"]["first_loss"].get<double>());
  EXPECT_FALSE(std::filesystem::exists(folder_ / "runs/tiny"));
  EXPECT_THAT(errors("--overfit resolution=16 learning_rate=1e-9"),
              UnorderedElementsAre(HasSubstr("Try learning_rate=1e-05")));
  EXPECT_THAT(errors("--overfit resolution=16 learning_rate=1e12"),
              UnorderedElementsAre(HasSubstr("unstable")));
}

}  // namespace
}  // namespace brume::testing
