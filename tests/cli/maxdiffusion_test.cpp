// What MaxDiffusion's users bring: its configurations, its checkpoints, and the features that its keys turn
// on.
#include <algorithm>

#include "cli/program.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class MaxDiffusion : public CommandLine {
 protected:
  void use_wan() {
    use_model("wan/t2v");
    write_file(
        folder_ / "tiny.yml",
        "base: wan-t2v-1.3b\npretrained_model_name_or_path: model\ntrain_data_dir: photos\nresolution: 32\n"
        "num_frames: 5\nmax_caption_tokens: 48\nmax_train_steps: 2\nactivations_dtype: float32\n"
        "num_inference_steps: 9\nprompt: a red square\n");
  }

  void copy_fixture(const Path& name, const Path& to) const {
    std::filesystem::create_directories(folder_ / to);
    std::filesystem::copy(fixture(name), folder_ / to, std::filesystem::copy_options::recursive);
  }

  // The overrides that make a file's job tiny.
  std::string for_tiny_model(const std::string& file) {
    const std::string common =
        " pretrained_model_name_or_path=model train_data_dir=photos output_dir=runs run_name=mine "
        "max_train_steps=2 num_inference_steps=2 dataset_save_location=cache ";
    if (file.contains("wan")) {
      use_model(file.contains("i2v") ? "wan/i2v" : "wan/t2v");
      return common + "height=32 width=32 num_frames=5 max_sequence_length=48" +
             (file.contains("i2v") ? " image_url=photos/0.png" : "");
    }
    const char* still = file.contains("xl") ? "sdxl" : "sd1";
    use_model(file.contains("flux") ? "flux" : still);
    return common + "resolution=32 " + (file.contains("flux") ? "max_sequence_length=32" : "") +
           (file.contains("lightning")
                ? "lightning_repo=model lightning_ckpt=unet/diffusion_pytorch_model.safetensors"
                : "");
  }
};

TEST_F(MaxDiffusion, EachOfItsFilesServesEveryCommand) {
  const std::optional<Path> files = external_data("maxdiffusion-configs");
  if (!files) GTEST_SKIP() << "BRUME_TEST_DATA is not set";
  Index count = 0;
  for (const auto& file : std::filesystem::directory_iterator(*files)) {
    SCOPED_TRACE(file.path());
    const std::string job = file.path().string() + for_tiny_model(file.path().filename());
    const std::string records = std::format("records-{}", ++count);
    succeed("check " + job);
    succeed(std::format("preprocess {} tfrecords_dir={}", job, records));
    EXPECT_THAT(succeed(std::format("train {} train_data_dir={}", job, records)),
                HasSubstr("jit_initializers"));
    EXPECT_EQ(metric("mine", "learning/loss").size(), 2);
    EXPECT_THAT(succeed("generate " + job),
                ::testing::AllOf(HasSubstr("runs/mine/model"), Not(HasSubstr("set again"))));
  }
  EXPECT_GT(count, 10);
}

TEST_F(MaxDiffusion, ItsCheckpointIsSampledTrainedOnAndExportedButNeverTouched) {
  use_wan();
  const Array expected = sampled("");
  const std::string weights = "/transformer/diffusion_pytorch_model.safetensors";
  const Arrays original = tensors("model" + weights);
  std::filesystem::remove(folder_ / ("model" + weights));
  copy_fixture("maxdiffusion/checkpoints", "runs/theirs/checkpoints");
  write_file(folder_ / "runs/theirs/checkpoints/10.orbax-checkpoint-tmp/wan_state/manifest.ocdbt",
             "unfinished");
  write_file(folder_ / "runs/theirs/config.yml", "run_name: theirs\n");  // as save_config_to_gcs leaves one

  EXPECT_EQ(relative_error(sampled("run_name=theirs"), expected), 0);
  EXPECT_EQ(
      relative_error(
          sampled("run_name=theirs base_model=model pretrained_model_name_or_path=runs/theirs/checkpoints/9"),
          expected),
      0);
  succeed("export runs/theirs exported --base model");
  EXPECT_EQ(difference(tensors("exported" + weights), original), 0);
  EXPECT_TRUE(is_refused("train tiny.yml run_name=theirs",
                         {"pretrained_model_name_or_path=runs/theirs/checkpoints/9"}));
  succeed("train tiny.yml pretrained_model_name_or_path=runs/theirs/checkpoints/9 base_model=model");
  EXPECT_EQ(
      shell("diff -r runs/theirs/checkpoints/9 " + fixture("maxdiffusion/checkpoints/9").string()).status, 0);
}

TEST_F(MaxDiffusion, ARunKeepsToTheStepThatItStartedFrom) {
  use_wan();
  copy_fixture("maxdiffusion/checkpoints", "theirs");
  const std::string job = "tiny.yml pretrained_model_name_or_path=theirs base_model=model lora_rank=2";
  succeed("train " + job);
  copy_fixture("maxdiffusion/checkpoints/9", "theirs/12");
  EXPECT_THAT(succeed("generate " + job), HasSubstr("theirs/9"));
  EXPECT_TRUE(is_refused("train " + job + " max_train_steps=3", {"theirs/9", "theirs/12"}));
}

TEST_F(MaxDiffusion, ACheckpointOfAnotherModelIsLeftAlone) {
  use_wan();
  copy_fixture("maxdiffusion/checkpoints/9/wan_state", "runs/tiny/checkpoints/9/low_noise_transformer_state");
  for (const std::string command : {"train", "generate"})
    EXPECT_TRUE(is_refused(command + " tiny.yml", {"Orbax", "run_name"}));
  EXPECT_TRUE(is_file(folder_ / "runs/tiny/checkpoints/9/low_noise_transformer_state/manifest.ocdbt"));
}

TEST_F(MaxDiffusion, ADamagedCheckpointIsNamed) {
  use_wan();
  for (const auto& [damage, phrase] :
       std::map<std::string, std::string_view>{{"rm -r ocdbt.process_0", "is missing"},
                                               {"truncate -s -1 manifest.ocdbt", "checksum"},
                                               {"truncate -s 100 ocdbt.process_0/d/*", "cut off"}}) {
    std::filesystem::remove_all(folder_ / "theirs");
    copy_fixture("maxdiffusion/checkpoints", "theirs");
    ASSERT_EQ(shell("cd theirs/9/wan_state && " + damage).status, 0);
    EXPECT_TRUE(is_refused("export theirs exported --base model", {"theirs/9/wan_state", phrase}));
  }
}

TEST_F(MaxDiffusion, AControlNetGivesDiffusersLatents) {
  use_model("sdxl");
  copy_fixture("maxdiffusion", "given");
  const std::string steered =
      "controlnet_model_name_or_path=given/controlnet controlnet_image=given/control.png height=48 width=64 "
      "initial_latents=given/steered.safetensors prompt='a red circle' guidance_scale=4 "
      "controlnet_conditioning_scale=0.5 ";
  const Array expected = tensors("given/steered.safetensors").at("result");
  EXPECT_LT(relative_error(sampled(steered), expected), 1e-4);
  EXPECT_GT(relative_error(sampled(steered + "controlnet_canny=true"), expected), 1e-3);
  EXPECT_GT(
      relative_error(sampled(steered + "lora=" + fixture("models/reference/sdxl-lora").string()), expected),
      1e-3);
  use_model("sd1");
  EXPECT_TRUE(is_refused("generate tiny.yml " + steered, {"controlnet/config.json", "cross_attention_dim"}));
  use_model("flux");
  EXPECT_TRUE(is_refused("generate tiny.yml " + steered, {"SD and SDXL"}));
}

TEST_F(MaxDiffusion, WansShortcutsStayNearTheExactClip) {
  use_wan();
  const Array exact = sampled("");
  const std::string magcache = "use_magcache=true mag_ratios_base=0.99,0.99 ";
  EXPECT_LT(relative_error(sampled(magcache + "magcache_thresh=0"), exact), 1e-6);
  for (const std::string& shortcut : {magcache, std::string("use_cfg_cache=true")}) {
    const double error = relative_error(sampled(shortcut), exact);
    EXPECT_GT(error, 1e-5) << shortcut;
    EXPECT_LT(error, 0.3) << shortcut;
  }
}

TEST_F(MaxDiffusion, ADistillingLoraAlsoChangesBiasesAndNorms) {
  use_wan();
  const std::string weights = "/transformer/diffusion_pytorch_model.safetensors";
  const Arrays before = tensors("model" + weights);
  const Index width = before.at("blocks.0.norm2.weight").size();
  const Array ones = Array::of({width}, std::vector(width, 1.0F));
  write_safetensors(folder_ / "fast.safetensors",
                    {{"diffusion_model.blocks.0.self_attn.q.lora_down.weight", ones.reshape({1, width})},
                     {"diffusion_model.blocks.0.self_attn.q.lora_up.weight", ones.reshape({width, 1})},
                     {"diffusion_model.blocks.0.self_attn.o.diff_b", ones},
                     {"diffusion_model.blocks.0.norm3.diff", ones}});
  succeed("export model merged --lora fast.safetensors:0.25");
  for (const auto* name : {"blocks.0.attn1.to_out.0.bias", "blocks.0.norm2.weight"})
    EXPECT_NEAR(
        tensors("merged" + weights).at(name).to_vector<float>()[0] - before.at(name).to_vector<float>()[0],
        0.25, 1e-2);
  EXPECT_LT(
      relative_error(
          sampled(R"(lora_config='{"lora_model_name_or_path": ["fast.safetensors"], "scale": [0.25]}')"),
          sampled("pretrained_model_name_or_path=merged")),
      1e-4);
}

TEST_F(MaxDiffusion, DropoutChangesOnlyTrainingAndSurvivesRecomputation) {
  use_wan();
  const auto losses = [&](const std::string& run, const std::string& options) {
    succeed(
        std::format("train tiny.yml learning_rate=1e-3 weights_dtype=float32 run_name={} {}", run, options));
    return metric(run, "learning/loss");
  };
  const std::vector<double> dropped = losses("dropped", "dropout=0.5 remat_policy=none");
  EXPECT_NE(losses("plain", "").front(), dropped.front());
  EXPECT_THAT(losses("again", "dropout=0.5 remat_policy=full"),
              ::testing::Pointwise(::testing::DoubleNear(1e-5), dropped));
  EXPECT_EQ(relative_error(sampled("dropout=0.5"), sampled("")), 0);
}

TEST_F(MaxDiffusion, WithoutTheOptimizerACheckpointHoldsWeightsAloneAndStillResumes) {
  succeed(
      "train tiny.yml save_optimizer=false max_train_steps=2 timing_metrics_file=times "
      "base_output_directory=second");
  const Arrays state = tensors("runs/tiny/checkpoints/2/state.safetensors");
  EXPECT_EQ(state.size(), unet_of("tiny").size());
  EXPECT_THAT(read_file(folder_ / "times"), HasSubstr("step 1: "));
  EXPECT_EQ(read_file(folder_ / "second/tiny/config.yml"), read_file(folder_ / "runs/tiny/config.yml"));
  EXPECT_THAT(succeed("train tiny.yml"), HasSubstr("starts afresh"));
  succeed("train tiny.yml run_name=whole");
  EXPECT_EQ(metric("tiny", "learning/loss").at(2), metric("whole", "learning/loss").at(2));
}

// With an epsilon far above the gradients, Adam's first step is the gradient times rate / epsilon.
TEST_F(MaxDiffusion, GradientsAreClippedByValue) {
  const std::string one_step = "train tiny.yml max_train_steps=1 adam_weight_decay=0 adam_eps=1 ";
  succeed(one_step + "run_name=before learning_rate=0");
  succeed(one_step + "learning_rate=100 max_grad_value=1e-5");
  const Arrays before = unet_of("before");
  double largest = 0;
  for (const auto& [name, after] : unet_of("tiny"))
    for (Index i = 0; const float value : after.values<float>())
      largest = std::max<double>(largest, std::abs(value - before.at(name).values<float>()[i++]));
  EXPECT_NEAR(largest, 1e-3, 1e-5);
}

TEST_F(MaxDiffusion, EachEncoderComputesInItsOwnType) {
  const auto first_step = [&](const std::string& run, const std::string& options) {
    succeed(std::format("train tiny.yml max_train_steps=1 run_name={0} dump_dir={0} {1}", run, options));
    return tensors(run + "/step-0.safetensors");
  };
  const Arrays wide = first_step("wide", "");
  for (const auto& [key, changed, same] : {std::tuple{"text_encoder_dtype", "text", "latents"},
                                           {"vae_dtype", "latents", "text"},
                                           {"vae_weights_dtype", "latents", "text"}}) {
    const Arrays narrow = first_step(key, std::format("{}=bfloat16", key));
    EXPECT_GT(relative_error(narrow.at(changed), wide.at(changed)), 0) << key;
    EXPECT_EQ(relative_error(narrow.at(same), wide.at(same)), 0) << key;
  }
}

}  // namespace
}  // namespace brume::testing
