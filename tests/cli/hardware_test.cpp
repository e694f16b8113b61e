// Engines, meshes and accelerators, through the command line.
#include <regex>

#include "base/environment.h"
#include "cli/program.h"
#include "engine/xla/discovery.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

// Adds small.yml, whose UNet compiles in a few seconds, and a TPU to run it on.
class Hardware : public CommandLine {
 protected:
  Hardware() {
    write_file(folder_ / "model/unet/config.json", R"({
      "block_out_channels": [16], "layers_per_block": 1, "norm_num_groups": 4, "attention_head_dim": 2,
      "down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "cross_attention_dim": 12})");
    write_file(folder_ / "small.yml",
               std::format("{}train_new_unet: true\njax_cache_dir: {}\n", read_file(folder_ / "tiny.yml"),
                           (cache_folder() / "xla-tests").string()));
  }

  [[nodiscard]] Outcome on_tpu(const std::string& variables, const std::string& arguments) const {
    return shell(
        std::format("STAND_IN_CPU_PLUGIN='{}' STAND_IN_KIND='TPU v5 lite' STAND_IN_GRID='2 2 1 1' "
                    "STAND_IN_MEMORY=16000000000 {} $brume {} pjrt_plugin='{}'",
                    xla::find_plugin(Platform::Cpu)->string(), variables, arguments, BRUME_STAND_IN_TPU));
  }

  // A row of the table that `check` prints.
  [[nodiscard]] static double megabytes(const std::string& output, const std::string& row) {
    std::smatch found;
    EXPECT_TRUE(std::regex_search(output, found, std::regex(row + " +([0-9.]+) MB"))) << output;
    return found.empty() ? 0 : std::stod(found[1]);
  }
};

TEST_F(Hardware, ARunMovesBetweenEnginesAndMeshes) {
  const std::string train = "train small.yml ema_decay=0.9 gradient_accumulation_steps=2 ";
  succeed(train + "run_name=whole per_device_batch_size=2 max_train_steps=6");
  succeed(train + "run_name=moved per_device_batch_size=2 max_train_steps=2");
  EXPECT_THAT(succeed(train + "run_name=moved per_device_batch_size=0.5 max_train_steps=4 cpu_device_count=4 "
                              "ici_fsdp_parallelism=-1 ici_tensor_parallelism=2 remat_policy=FULL"),
              AllOf(HasSubstr("Hardware: 4 x CPU, as fsdp 2, tensor 2"), HasSubstr("after 2 of 4"),
                    Not(HasSubstr("warning"))));
  succeed(train +
          "run_name=moved per_device_batch_size=2 max_train_steps=6 remat_policy=matmul_without_batch");
  EXPECT_THAT(metric("moved", "learning/loss"),
              Pointwise(DoubleNear(1e-4), metric("whole", "learning/loss")));
  EXPECT_LT(difference(unet_of("moved"), unet_of("whole")), 1e-4);

  const std::string generate =
      "generate small.yml run_name=moved num_images=2 per_device_batch_size=2 output=";
  succeed(generate + "native.safetensors");
  succeed(generate + "xla.safetensors cpu_device_count=4 ici_context_parallelism=2 attention=ring");
  EXPECT_LT(difference(tensors("xla.safetensors"), tensors("native.safetensors")), 1e-3);
}

TEST_F(Hardware, TheCompileCacheServesASecondStartAndSurvivesDamage) {
  const std::string devices = "$brume devices engine=xla jax_cache_dir=cache";
  const auto compiles = [&](const std::string& command) {
    const auto [status, output] = shell(command);
    EXPECT_THAT(output, HasSubstr("Self-test: passed"));
    return output.contains("Compiling");
  };
  EXPECT_TRUE(compiles(devices));
  EXPECT_FALSE(compiles(devices));
  EXPECT_TRUE(compiles("truncate --size 500 cache/* && " + devices));
  EXPECT_FALSE(compiles(devices));
  EXPECT_TRUE(compiles("XLA_FLAGS=--xla_cpu_enable_fast_min_max=true " + devices));
  EXPECT_TRUE(compiles(devices + " compile_cache=false"));
  EXPECT_TRUE(compiles(devices + "/../tiny.yml/unwritable"));
}

TEST_F(Hardware, WhatDoesNotFitIsRefusedBeforeCompiling) {
  const auto refused = [&](const std::string& options, std::initializer_list<std::string_view> phrases) {
    EXPECT_TRUE(is_refused("train small.yml jax_cache_dir=cache " + options, phrases));
  };
  refused("cpu_device_count=4 ici_fsdp_parallelism=3", {"4 devices", "Try ici_data_parallelism=4."});
  refused("ici_fsdp_parallelism=2", {"1 device:", "set cpu_device_count"});
  refused("cpu_device_count=4 dcn_fsdp_parallelism=2", {"1 slice"});
  refused("cpu_device_count=4 ici_fsdp_parallelism=-1 ici_context_parallelism=-1", {"Only one"});
  refused("cpu_device_count=8 ici_tensor_parallelism=2 per_device_batch_size=0.75",
          {"batch of 6", "Try per_device_batch_size=1,", "0.5"});
  refused("per_device_batch_size=0.5", {"Try per_device_batch_size=1,"});
  refused("cpu_device_count=4 ici_tensor_parallelism=4", {"heads (2)", "one of 1, 2."});
  refused("cpu_device_count=3 ici_context_parallelism=3", {"tokens (16)"});
  refused("remat_policy=custom names_which_can_be_saved=[query_prj]", {"The nearest is query_proj"});
  refused("hardware=gpu", {"no NVIDIA GPU was found"});
  refused("pjrt_plugin=tiny.yml", {"Cannot load the PJRT plugin", "tiny.yml"});
  refused("compile_topology=h100x8", {"brume check"});
  EXPECT_TRUE(is_refused("check small.yml compile_topology=v5p-6", {"v5p-8", "h100x8"}));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "cache") || std::filesystem::exists(folder_ / "runs"));
}

TEST_F(Hardware, TpuSlicesTrainAsOneDeviceDoes) {
  const std::string train = "train small.yml dataset_type=synthetic ";
  succeed(train + "run_name=cpu per_device_batch_size=4");
  const auto [status, output] = on_tpu(
      "STAND_IN_GRID='2 2 1 2' LIBTPU_INIT_ARGS=--xla_tpu_example=1",
      train + "run_name=tpu per_device_batch_size=0.5 ici_fsdp_parallelism=2 ici_context_parallelism=2");
  ASSERT_EQ(status, 0) << output;
  EXPECT_THAT(output, AllOf(HasSubstr("8 x TPU v5 lite, as data 2, fsdp 2, context 2"),
                            HasSubstr("flags '--xla_tpu_example=1', skips metadata '1'")));
  EXPECT_THAT(metric("tpu", "learning/loss"), Pointwise(DoubleNear(1e-4), metric("cpu", "learning/loss")));
}

TEST_F(Hardware, EachKindOfTpuPassesTheSelfTest) {
  for (const auto& [kind, grid] : {std::pair{"TPU v5p", "2 2 2 1"}, {"TPU v6 lite", "2 4 1 1"}}) {
    EXPECT_THAT(
        on_tpu(std::format("STAND_IN_KIND='{}' STAND_IN_GRID='{}'", kind, grid),
               "devices compile_cache=false")
            .output,
        AllOf(HasSubstr(std::format("8 x {}", kind)), HasSubstr("16.0 GB"), HasSubstr("Self-test: passed")));
  }
}

TEST_F(Hardware, ATpuThatDoesNotStartIsExplained) {
  for (const auto& [error, advice] : {std::pair{"The TPU is already in use by process with pid 7.", "lsof"},
                                      {"open(/dev/vfio/0): Device or resource busy", "libtpu_lockfile"},
                                      {"No jellyfish device found.", "No TPU was found"}}) {
    const auto [status, output] = on_tpu(std::format("STAND_IN_START_ERROR='{}'", error), "train small.yml");
    EXPECT_EQ(status, 2);
    EXPECT_THAT(output, AllOf(HasSubstr(error), HasSubstr(advice), HasSubstr("/tmp/tpu_logs")));
  }
}

TEST_F(Hardware, RunningOutOfMemoryGivesTheFiguresAndTheKeys) {
  const std::string train = "train small.yml dataset_type=synthetic";
  const std::string grid = "STAND_IN_GRID='1 1 1 1' ";
  const auto explained = AllOf(HasSubstr("Out of device memory"), HasSubstr("needs at least "),
                               HasSubstr("optimizer=adafactor"));
  const Outcome foreseen = on_tpu(grid + "STAND_IN_MEMORY=100000", train);
  EXPECT_THAT(foreseen.output, AllOf(explained, HasSubstr("has 0.1 MB"), Not(HasSubstr("weights train"))));
  const Outcome met = on_tpu(grid + "STAND_IN_RUN_ERROR='Attempting to allocate 3.00G'", train);
  EXPECT_THAT(met.output, AllOf(explained, HasSubstr("has 16.0 GB"), HasSubstr("allocate 3.00G")));
  EXPECT_EQ(foreseen.status, 2);
  EXPECT_EQ(met.status, 2);
}

TEST_F(Hardware, CheckCompilesForAbsentTpus) {
  const auto [status, output] = on_tpu("STAND_IN_KIND='TPU v5p'", "check small.yml compile_topology=v5p-8");
  EXPECT_EQ(status, 0) << output;
  EXPECT_THAT(output, AllOf(HasSubstr("topology v5:2x2x1"), HasSubstr("4 x TPU v5p"), HasSubstr("102.0 GB")));
}

TEST_F(Hardware, CheckCompilesForAbsentGpusAndShowsWhatShardingSaves) {
  if (!xla::find_plugin(Platform::Gpu))
    GTEST_SKIP() << "scripts/install-plugin cuda-compiler has not been run";
  write_file(
      folder_ / "model/unet/config.json",
      std::regex_replace(read_file(folder_ / "model/unet/config.json"), std::regex("\\[16\\]"), "[256]"));
  const std::string whole = succeed("check small.yml");
  const std::string sharded = succeed(
      "check small.yml compile_topology=h100x8 ici_fsdp_parallelism=-1 activations_dtype=bfloat16 "
      "remat_policy=hidden_state_with_offload");
  EXPECT_THAT(sharded, HasSubstr("8 x NVIDIA H100"));
  for (const auto* row : {"weights", "gradients", "optimiser"})
    EXPECT_NEAR(megabytes(sharded, row) / megabytes(whole, row), 0.125, 0.01) << row;
}

}  // namespace
}  // namespace brume::testing
