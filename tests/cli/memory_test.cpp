#include "base/host_memory.h"
#include "cli/program.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

class Memory : public CommandLine {
 protected:
  // In GB, and a little more than the plan that these options force.
  [[nodiscard]] double limit_for(const std::string& options) const {
    const std::string output = succeed("check tiny.yml " + options);
    return (std::stod(output.substr(output.find("Memory: ") + 8)) + 0.06) / 1000;
  }
};

TEST_F(Memory, TheFastestSettingThatFitsIsChosenOrTheRunRefused) {
  const std::string options = "resolution=128 per_device_batch_size=2 max_train_steps=1 ";
  double limit = 0;
  for (const std::string policy : {"none", "matmul_without_batch", "full"}) {
    limit = limit_for(std::format("{} remat_policy={}", options, policy));
    EXPECT_THAT(
        succeed(std::format("train tiny.yml {} run_name={} memory_limit_gb={}", options, policy, limit)),
        AllOf(HasSubstr("remat_policy=" + policy), HasSubstr("the fastest setting that fits")));
    EXPECT_LT(difference(unet_of(policy), unet_of("none")), 1e-4);
  }
  EXPECT_TRUE(is_refused(std::format("train tiny.yml {} memory_limit_gb={}", options, limit * 0.8),
                         {"needs at least", "optimizer=adafactor", "per_device_batch_size", "lora_rank"}));
}

TEST_F(Memory, StreamedAndOffloadedWeightsGiveTheSameRunInLessMemory) {
  for (const auto* model : {"sd1", "flux"}) {
    use_model(model);
    const std::string options = "lora_rank=2 cache_latents_text_encoder_outputs=false ";
    succeed("train tiny.yml " + options);
    const std::string least = "remat_policy=full offload_encoders=true stream_weights=true ";
    const double limit = limit_for(options + least);
    EXPECT_LT(limit, limit_for(options + "remat_policy=full"));
    for (const auto& [run, more] :
         {std::pair<std::string, std::string>{"asked", "stream_weights=true remat_policy=none"},
          {"offloaded", "offload_encoders=true stream_weights=auto"},
          {"xla", "engine=xla stream_weights=true max_train_steps=4"}}) {
      if (run == "xla" && std::string_view(model) != "sd1") continue;
      succeed(std::format("train tiny.yml {} run_name={} {}", options, run, more));
      EXPECT_THAT(metric(run, "learning/loss"), Pointwise(DoubleNear(1e-4), metric("tiny", "learning/loss")))
          << run;
    }
    EXPECT_LT(relative_error(sampled("stream_weights=true"), sampled("")), 1e-5);
    EXPECT_THAT(succeed("generate tiny.yml memory_limit_gb=0.00001"), HasSubstr("so it is streamed"));
  }
}

TEST_F(Memory, WeightsAreStreamedWhenNothingElseFits) {
  const std::string options = "lora_rank=2 ";
  const double limit = limit_for(options + "remat_policy=full stream_weights=true");
  EXPECT_THAT(succeed(std::format("train tiny.yml {} memory_limit_gb={}", options, limit)),
              HasSubstr("stream_weights=true"));
  EXPECT_TRUE(is_refused(
      std::format("train tiny.yml {} run_name=kept stream_weights=false memory_limit_gb={}", options, limit),
      {"stream_weights=true"}));
}

TEST_F(Memory, ALargerBucketInAStreamGetsItsOwnPlanOrSavesAndStops) {
  for (const auto* side : {"32", "128"})
    succeed(std::format("preprocess tiny.yml resolution={0} tfrecords_dir=records/{0}", side));
  ASSERT_EQ(
      shell("mkdir all && cp records/32/*.tfrec all/a.tfrec && cp records/128/*.tfrec all/b.tfrec").status,
      0);
  const double limit = limit_for("resolution=128 remat_policy=full");
  const std::string train =
      "train tiny.yml train_data_dir=all aspect_buckets=true enable_data_shuffling=false max_train_steps=5 "
      "memory_limit_gb=";
  const auto [status, output] = brume(std::format("{}{}", train, limit * 0.9));
  EXPECT_EQ(status, 2);
  EXPECT_THAT(output,
              AllOf(HasSubstr("that fits"), HasSubstr("Stopped after 3 of 5"), HasSubstr("needs at least")));
  EXPECT_THAT(succeed(std::format("{}{}", train, limit)),
              AllOf(HasSubstr("after 3 of 5"), HasSubstr("remat_policy=full")));
}

TEST(HostMemory, IsTheLowestLimitOfTheGroupsAbove) {
  const TempFolder root;
  const Index machine = host_memory_limit(root.path());
  write_file(root / "proc/self/cgroup", "0::/job/step/task\n");
  write_file(root / "sys/fs/cgroup/job/step/task/memory.max", "max\n");
  EXPECT_EQ(host_memory_limit(root.path()), machine);
  write_file(root / "sys/fs/cgroup/job/step/memory.max", "9000\n");
  write_file(root / "sys/fs/cgroup/job/memory.max", "8000\n");
  EXPECT_EQ(host_memory_limit(root.path()), 8000);
  write_file(root / "proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1f\n");
  write_file(root / "sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(host_memory_limit(root.path()), 7000);
}

}  // namespace
}  // namespace brume::testing
