// What is particular to each family, through the command line.
#include "base/environment.h"
#include "cli/program.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

class Families : public CommandLine {
 protected:
  // Of a first step on all three photographs, in order.
  Arrays dumped(const std::string& options) {
    std::filesystem::remove_all(folder_ / "runs");
    succeed(
        "train tiny.yml max_train_steps=1 per_device_batch_size=3 enable_data_shuffling=false "
        "dump_dir=dump " +
        options);
    return tensors("dump/step-0.safetensors");
  }
};

TEST_F(Families, SdxlIsToldEachPicturesOwnSizeAndCrop) {
  use_model("sdxl");
  for (const std::string cache : {"true", "false"}) {
    EXPECT_THAT(dumped("resolution=16 center_crop=true cache_latents_text_encoder_outputs=" + cache)
                    .at("time_ids")
                    .to_vector<int>(),
                ElementsAre(32, 32, 0, 0, 16, 16, 32, 52, 0, 5, 16, 16, 32, 72, 0, 10, 16, 16));
  }
}

TEST_F(Families, LongCaptionsAreReadInPieces) {
  std::string words;
  for (int i = 0; i < 100; ++i) words += "red ";
  write_file(folder_ / "photos/0.txt", words);
  for (const std::string model : {"sd1", "sdxl"}) {
    use_model(model);
    EXPECT_THAT(succeed("train tiny.yml max_train_steps=1"), HasSubstr("max_caption_tokens"));
    const Array cut = dumped("").at("text").row(0);
    const Array pieces = dumped("max_caption_tokens=225").at("text").row(0).reshape({3, 77, cut.shape()[1]});
    EXPECT_LT(relative_error(pieces.row(0), cut), 1e-5);
    EXPECT_GT(relative_error(pieces.row(1), pieces.row(2)), 0.1);
    EXPECT_GT(relative_error(sampled(std::format("prompt='{} blue'", words)),
                             sampled(std::format("prompt='{}'", words))),
              1e-5);
  }
}

TEST_F(Families, SamplingKeepsTheClipSkipOfTraining) {
  const Array last = dumped("").at("text");
  EXPECT_GT(relative_error(dumped("clip_skip=1").at("text"), last), 0.01);
  EXPECT_EQ(relative_error(sampled(""), sampled("clip_skip=1")), 0);
  EXPECT_GT(relative_error(sampled(""), sampled("clip_skip=0")), 0);
}

TEST_F(Families, LightningsUNetSamplesInItsOwnStepsWithoutGuidance) {
  use_model("sdxl");
  succeed("train tiny.yml run_name=distilled");
  write_safetensors(folder_ / "lightning/sdxl_lightning_2step_unet.safetensors", unet_of("distilled"));
  const auto latents = [&](const std::string& options) {
    succeed("generate sdxl pretrained_model_name_or_path=model resolution=32 output=out.safetensors " +
            options);
    return tensors("out.safetensors").at("latents");
  };
  const std::string by_hand =
      "num_inference_steps=2 guidance_scale=0 diffusion_scheduler_config.timestep_spacing=trailing ";
  const Array expected = latents(by_hand + "run_name=distilled");
  EXPECT_EQ(
      relative_error(latents("lightning_repo=lightning lightning_ckpt=sdxl_lightning_2step_unet.safetensors"),
                     expected),
      0);
  EXPECT_EQ(relative_error(latents(by_hand + "unet_checkpoint=runs/distilled/model/unet"), expected), 0);
}

TEST_F(Families, FluxMatchesAFlowAndRefusesWhatItHasNoUseFor) {
  use_model("flux");
  const Arrays dump = dumped("train_new_flux=true timestep_sampling=logit_normal train_guidance_scale=2");
  EXPECT_EQ(dump.at("text").shape(), (Shape{3, 512, 20}));
  EXPECT_THAT(dump.at("guidance").to_vector<int>(), ElementsAre(2, 2, 2));
  const auto first = [&](const char* name) { return dump.at(name).to_vector<double>()[0]; };
  EXPECT_NEAR(first("noisy_latents"), std::lerp(first("latents"), first("noise"), first("timesteps") / 1000),
              1e-5);
  for (const auto* key : {"clip_skip=1", "prediction_type=epsilon", "timestep_bias.strategy=later"})
    EXPECT_TRUE(is_refused(std::format("train tiny.yml run_name=other {}", key), {std::string_view(key, 9)}));
  EXPECT_TRUE(is_refused("generate tiny.yml sampler=pndm", {"euler"}));
  EXPECT_TRUE(is_refused("generate tiny.yml width=40", {"16", "48"}));
}

TEST_F(Families, MeshesGiveTheResultOfOneDevice) {
  const std::string mesh = std::format(
      " per_device_batch_size=0.25 cpu_device_count=8 ici_fsdp_parallelism=2 ici_context_parallelism=2 "
      "ici_tensor_parallelism=2 jax_cache_dir={}",
      (cache_folder() / "xla-tests").string());
  const std::string lora = "lora_rank=2 frozen_weights_dtype=int8 remat_policy=full";
  for (const auto& [model, options] :
       {std::pair<std::string, std::string>{"sdxl", lora}, {"flux", lora}, {"flux", ""}}) {
    SCOPED_TRACE(std::format("{} {}", model, options));
    use_model(model);
    const std::string train = "train tiny.yml dataset_type=synthetic max_caption_tokens=16 " + options;
    succeed(train + " run_name=one per_device_batch_size=2");
    succeed(train + mesh);
    for (const auto* name : {"learning/loss", "learning/grad_norm"})
      EXPECT_THAT(metric("tiny", name), Pointwise(DoubleNear(1e-4), metric("one", name)));
  }
}

}  // namespace
}  // namespace brume::testing
