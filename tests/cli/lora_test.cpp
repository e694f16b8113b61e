// Training and applying LoRAs, through the command line.
#include "cli/program.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

class Loras : public CommandLine {
 protected:
  [[nodiscard]] Arrays lora_of(const std::string& run) const {
    return tensors("runs/" + run + "/lora.safetensors");
  }
};

TEST_F(Loras, EachFamilyTrainsResumesAndSamples) {
  for (const std::string model : {"sd2", "sdxl", "flux"}) {
    SCOPED_TRACE(model);
    use_model(model);
    const std::string train =
        "train tiny.yml lora_rank=3 lora_alpha=2 train_text_encoder=true checkpoint_every=2 "
        "keep_checkpoints=1 ";
    succeed(train + "run_name=whole");
    succeed(train + "run_name=cut max_train_steps=3 save_final_checkpoint=false");
    succeed(train + "run_name=cut");
    EXPECT_EQ(difference(lora_of("cut"), lora_of("whole")), 0);
    EXPECT_EQ(shell("ls runs/whole/loras runs/whole/checkpoints | grep '[0-9]'").output,
              "4\nstep-2.safetensors\nstep-4.safetensors\n");
    for (const auto& [name, values] : tensors("runs/whole/checkpoints/4/state.safetensors"))
      ASSERT_TRUE(name.contains("lora/") || name == "optimizer/steps") << name;

    const Array trained = sampled("run_name=whole");
    EXPECT_GT(relative_error(trained, sampled("")), 1e-4);
    EXPECT_EQ(relative_error(sampled("lora=runs/whole/lora.safetensors"), trained), 0);
  }
}

TEST_F(Loras, ScalesAddUpAndZeroIsNoChange) {
  const std::string file = fixture("models/reference/sd1-lora").string();
  EXPECT_LT(relative_error(sampled(std::format("lora={0}:0.25,{0}:0.75", file)), sampled("lora=" + file)),
            1e-4);
  EXPECT_LT(relative_error(sampled("lora=" + file + ":0"), sampled("")), 1e-5);
}

TEST_F(Loras, ANewOneChangesNothingAndOneFromAFileGoesOnFromThere) {
  const std::string file = fixture("models/reference/sd1-lora").string();
  const auto first_loss = [&](const std::string& run, const std::string& options) {
    succeed(std::format("train tiny.yml max_train_steps=1 run_name={} {}", run, options));
    return metric(run, "learning/loss").at(0);
  };
  const double plain = first_loss("plain", "");
  EXPECT_NEAR(first_loss("new", "lora_rank=2"), plain, 1e-6);
  const double applied = first_loss("above", "lora_rank=2 lora=" + file);
  EXPECT_GT(std::abs(applied - plain), 1e-3);
  EXPECT_NEAR(first_loss("further", "learning_rate=0 lora_init=" + file), applied, 1e-5);
  EXPECT_LT(relative_error(sampled("run_name=further"), sampled("lora=" + file)), 1e-4);
}

TEST_F(Loras, ARunKeepsWhatItWasTrainedOnFromAnyDirectory) {
  std::filesystem::copy(fixture("models/reference/sd1-lora"), folder_ / "below");
  const std::string train = "train tiny.yml lora_rank=2 vae=model/vae ";
  succeed(train + "unet_checkpoint=model/unet lora=below:0.5 max_train_steps=2");
  EXPECT_TRUE(is_refused(train + "unet_checkpoint=model/unet", {"lora was"}));
  EXPECT_FALSE(succeed(train + "unet_checkpoint=./model/unet lora=./below:0.5").contains("warning"));
  const Array trained = sampled("");
  const Outcome elsewhere =
      shell("cd photos && $brume generate ../tiny.yml output_dir=../runs output=../far.safetensors");
  ASSERT_EQ(elsewhere.status, 0) << elsewhere.output;
  EXPECT_EQ(relative_error(tensors("far.safetensors").at("latents"), trained), 0);
  std::filesystem::copy(folder_ / "runs/tiny/lora.safetensors", folder_ / "copy.safetensors");
  for (const auto* same :
       {"lora=runs/tiny/loras/step-4.safetensors", "lora=copy.safetensors", "lora=below:0.5"})
    EXPECT_EQ(relative_error(sampled(same), trained), 0) << same;
  EXPECT_GT(relative_error(sampled("lora=below:0"), trained), 1e-3);
}

TEST_F(Loras, PreviewsShowTheAveragesThatAreSaved) {
  const std::string train = "train tiny.yml lora_rank=2 learning_rate=0.1 ema_decay=0.9 ";
  succeed(train + "run_name=short sample_every=3 max_train_steps=3");
  succeed(train + "run_name=long sample_every=3");
  succeed(train + "run_name=blind");
  EXPECT_EQ(shell("cmp runs/short/samples/step-3.png runs/long/samples/step-3.png").status, 0);
  EXPECT_EQ(difference(lora_of("long"), lora_of("blind")), 0);
}

TEST_F(Loras, TargetsChooseTheLayersAndPresetsChooseTheRate) {
  succeed(
      "train sd15 pretrained_model_name_or_path=model train_data_dir=photos resolution=32 max_train_steps=1 "
      "lora_rank=2 lora_targets=attn1.to_q,conv1");
  EXPECT_THAT(metric("sd15", "learning/current_learning_rate"), ElementsAre(DoubleNear(1e-4, 1e-12)));
  for (const auto& [name, values] : lora_of("sd15"))
    EXPECT_TRUE(name.contains("to_q") || name.contains("conv1")) << name;
  EXPECT_TRUE(is_refused("train tiny.yml lora_rank=2 lora_targets=to_qq", {"to_qq", "The nearest is to_q"}));
  succeed("train tiny.yml lora_rank=2 max_train_steps=1");
  EXPECT_TRUE(is_refused("train tiny.yml lora_rank=4", {"lora_rank", "run_name"}));
  EXPECT_TRUE(
      is_refused("generate tiny.yml lora=" + fixture("models/reference/flux-lora").string(), {"flux-lora"}));
}

TEST_F(Loras, FrozenWeightsInEightBitsTrainNearlyAlike) {
  for (const std::string model : {"sdxl", "flux"}) {
    use_model(model);
    succeed("train tiny.yml lora_rank=2 run_name=exact");
    succeed("train tiny.yml lora_rank=2 run_name=small frozen_weights_dtype=int8 remat_policy=full");
    for (const auto* name : {"learning/loss", "learning/grad_norm"}) {
      const double error =
          relative_error(Array::of({4}, metric("small", name)), Array::of({4}, metric("exact", name)));
      EXPECT_TRUE(error > 0 && error < 0.02) << model << " " << name << " " << error;
    }
  }
}

}  // namespace
}  // namespace brume::testing
