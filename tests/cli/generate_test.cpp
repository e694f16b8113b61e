#include "cli/program.h"
#include "formats/image.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::HasSubstr;

TEST_F(CommandLine, EachSamplerGivesDiffusersLatents) {
  for (const std::string model : {"sd1", "sd2"}) {
    const Arrays expected = tensors(fixture("models/reference/" + model + ".safetensors"));
    write_safetensors(folder_ / "noise.safetensors", {{"latents", expected.at("initial_latents")}});
    for (const std::string sampler : {"ddim", "pndm", "euler", "dpm++"}) {
      succeed(
          std::format("generate sd15 pretrained_model_name_or_path={} activations_dtype=float32 prompt='a "
                      "magenta circle' sampler={} "
                      "num_inference_steps=10 guidance_rescale={} initial_latents=noise.safetensors "
                      "output=out.safetensors",
                      fixture("models/" + model).string(), sampler, model == "sd2" ? 0.7 : 0));
      const double error = relative_error(tensors("out.safetensors").at("latents").row(0),
                                          expected.at("sample." + sampler).row(0));
      EXPECT_LT(error, 1e-3) << model << " " << sampler;
      RecordProperty(std::format("{} {}", model, sampler), std::format("{:.1e}", error));
    }
  }
}

TEST_F(CommandLine, APictureDoesNotDependOnItsBatchButOnItsPromptsAndSeed) {
  const auto latents = [&](const std::string& options) {
    succeed("generate tiny.yml output=out.safetensors num_images=3 " + options);
    return tensors("out.safetensors").at("latents");
  };
  const Array plain = latents("");
  EXPECT_LT(relative_error(latents("per_device_batch_size=2"), plain), 1e-4);
  for (const auto* change : {"seed=1", "prompt=red", "negative_prompt=red",
                             "diffusion_scheduler_config.timestep_spacing=trailing"})
    EXPECT_GT(relative_error(latents(change), plain), 1e-3) << change;
  EXPECT_EQ(relative_error(latents("guidance_scale=1 negative_prompt=red"), latents("guidance_scale=1")), 0);
}

TEST_F(CommandLine, GenerateUsesTheRunsWeightsAndOverwritesNothing) {
  EXPECT_THAT(succeed("generate tiny.yml width=48"), HasSubstr("pretrained weights"));
  succeed("train tiny.yml ema_decay=0.9 save_model=false");
  EXPECT_THAT(succeed("generate tiny.yml width=48"), HasSubstr("checkpoints/4"));
  succeed("train tiny.yml ema_decay=0.9");
  EXPECT_THAT(succeed("generate tiny.yml width=48"), HasSubstr("runs/tiny/model"));
  const auto picture = [&](const char* name) { return read_image(folder_ / "runs/tiny/samples" / name); };
  EXPECT_EQ(picture("image.png").shape(), (Shape{32, 48, 3}));
  EXPECT_GT(relative_error(picture("image-2.png"), picture("image.png")), 0);
  EXPECT_EQ(relative_error(picture("image-3.png"), picture("image-2.png")), 0);
  EXPECT_THAT(succeed("generate tiny.yml pretrained_model_name_or_path=" + fixture("models/sd2").string()),
              HasSubstr("pretrained weights"));
}

TEST_F(CommandLine, GenerateNamesBadInput) {
  write_safetensors(folder_ / "noise.safetensors", {{"latents", Array(DType::F32, {1, 4, 5, 5})}});
  EXPECT_TRUE(
      is_refused("generate tiny.yml initial_latents=noise.safetensors", {"noise.safetensors", "4, 4, 4"}));
  EXPECT_TRUE(is_refused("generate tiny.yml output=a.bmp", {"a.bmp", ".png"}));
  EXPECT_TRUE(is_refused("generate tiny.yml height=33", {"height", "40"}));
  EXPECT_TRUE(is_refused("generate quickstart", {"brume train"}));
  EXPECT_TRUE(is_refused("genrate", {"genrate"}));
}

}  // namespace
}  // namespace brume::testing
