#include "cli/program.h"
#include "formats/image.h"
#include "support/expect.h"
#include "support/images.h"

namespace brume::testing {
namespace {

using ::testing::HasSubstr;

TEST_F(CommandLine, EachSamplerGivesDiffusersLatents) {
  const std::map<std::string, std::string> settings{{"sd1", "sd15"},
                                                    {"sd2", "sd21 guidance_rescale=0.7"},
                                                    {"sdxl", "sdxl guidance_scale=7.5"},
                                                    {"flux", "flux-dev"}};
  for (const std::string name : {"sd1", "sd2", "sdxl", "flux", "sd1-lora", "sdxl-lora", "flux-lora"}) {
    const std::string model = name.substr(0, name.find('-'));
    const Arrays expected = tensors(fixture("models/reference/" + name + ".safetensors"));
    write_safetensors(folder_ / "noise.safetensors", {{"latents", expected.at("initial_latents")}});
    for (const std::string sampler : {"ddim", "pndm", "euler", "dpm++"}) {
      if (model == "flux" && sampler != "euler") continue;
      succeed(std::format(
          "generate {} pretrained_model_name_or_path={} activations_dtype=float32 prompt='a magenta circle' "
          "sampler={} num_inference_steps=10 initial_latents=noise.safetensors output=out.safetensors {}",
          settings.at(model), fixture("models/" + model).string(), sampler,
          name == model ? "" : "lora=" + fixture("models/reference/" + name).string()));
      const double error = relative_error(tensors("out.safetensors").at("latents").row(0),
                                          expected.at("sample." + sampler).row(0));
      EXPECT_LT(error, 1e-3) << name << " " << sampler;
      RecordProperty(std::format("{} {}", name, sampler), std::format("{:.1e}", error));
    }
  }
}

TEST_F(CommandLine, APictureDoesNotDependOnItsBatchButOnItsPromptsAndSeed) {
  const auto latents = [&](const std::string& options) { return sampled("num_images=3 " + options); };
  const Array plain = latents("");
  EXPECT_LT(relative_error(latents("per_device_batch_size=2"), plain), 1e-4);
  for (const auto* change : {"seed=1", "prompt=red", "negative_prompt=red",
                             "diffusion_scheduler_config.timestep_spacing=trailing"})
    EXPECT_GT(relative_error(latents(change), plain), 1e-3) << change;
  EXPECT_EQ(relative_error(latents("guidance_scale=1 negative_prompt=red"), latents("guidance_scale=1")), 0);
}

TEST_F(CommandLine, EachLineOfAPromptFileIsDrawnAsItWouldBeAlone) {
  const Array red = sampled("num_images=2 prompt='a red square'");
  const Array blue = sampled("num_images=2 prompt=blue");
  write_file(folder_ / "list.txt", "\xEF\xBB\xBF# Shapes\r\n\r\n a red square \r\nblue");
  EXPECT_LT(relative_error(sampled("prompt_file=list.txt num_images=2 per_device_batch_size=3"),
                           concatenate(std::array{red, blue})),
            1e-4);
  EXPECT_LT(relative_error(sampled("prompt_file=list.txt per_device_batch_size=3"),
                           stack(std::array{red.row(0), blue.row(0)})),
            1e-4);

  std::string long_prompt;
  for (int word = 0; word < 100; ++word) long_prompt += "red ";
  write_file(folder_ / "mixed.txt", long_prompt + "\nblue\n");
  EXPECT_LT(
      relative_error(sampled("prompt_file=mixed.txt max_caption_tokens=225 per_device_batch_size=2").row(1),
                     sampled("prompt=blue max_caption_tokens=225").row(0)),
      1e-4);

  write_file(folder_ / "tiny.yml", read_file(folder_ / "tiny.yml") + "\nprompt_file: list.txt\n");
  EXPECT_EQ(relative_error(sampled("num_images=2 prompt=blue"), blue), 0);
  write_file(folder_ / "list.txt", "# None yet\n");
  EXPECT_TRUE(is_refused("generate tiny.yml", {"list.txt holds no prompt"}));
  write_file(folder_ / "list.txt", R"({\rtf1\ansi blue})");
  EXPECT_TRUE(is_refused("generate tiny.yml", {"list.txt", "RTF"}));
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

TEST_F(CommandLine, GenerateRefusesASlipInARunsNameButNoOtherName) {
  succeed("train tiny.yml run_name=mine1 max_train_steps=1");
  for (const std::string slip : {"mien1", "Mine1", "min1", "mine-1", "nine1"})
    EXPECT_TRUE(is_refused("generate tiny.yml run_name=" + slip, {"mean mine1", "run_name=pretrained"}));
  EXPECT_EQ(shell("ls runs").output, "mine1\n");
  for (const std::string other : {"pretrained", "mine2", "pretraind"})
    EXPECT_THAT(succeed("generate tiny.yml run_name=" + other), HasSubstr("pretrained weights"));
  const std::string another = fixture("models/sd2");
  EXPECT_THAT(succeed("generate tiny.yml run_name=nine1 pretrained_model_name_or_path=" + another),
              HasSubstr("pretrained weights"));
}

TEST_F(CommandLine, GenerateDrawsAtTheRunsSizeUnlessGivenOne) {
  succeed("train tiny.yml max_train_steps=1 height=64");  // which is for its previews alone
  const std::string generate = "generate sd15 run_name=tiny num_inference_steps=1 ";
  EXPECT_THAT(succeed(generate), HasSubstr("32 x 32 pixels"));
  EXPECT_EQ(read_image(folder_ / "runs/tiny/samples/image.png").shape(), (Shape{32, 32, 3}));
  EXPECT_THAT(succeed(generate + "width=48"), HasSubstr("48 x 32 pixels"));
  EXPECT_THAT(succeed(generate + "resolution=16"), HasSubstr("16 x 16 pixels"));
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
