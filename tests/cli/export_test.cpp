#include "base/model_config.h"
#include "cli/program.h"
#include "families/family.h"
#include "families/published_shapes.h"
#include "formats/model_source.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::HasSubstr;

constexpr auto kUnet = "unet/diffusion_pytorch_model.safetensors";
const std::string kLayer = "down_blocks.1.attentions.0.transformer_blocks.0.attn2.to_k";

class Export : public CommandLine {
 protected:
  Export() { std::filesystem::create_directory_symlink(fixture("models"), folder_ / "tiny"); }

  Arrays unet_in(const Path& model) const { return tensors(model / kUnet); }

  // It adds 0.25 to each weight of one layer.
  void write_lora_file(Index outputs = 16, Index inputs = 12) const {
    const auto halves = [](Index rows, Index columns) {
      return Array::of({rows, columns}, std::vector(rows * columns, 0.5F));
    };
    write_safetensors(folder_ / "lora.safetensors",
                      {{"unet." + kLayer + ".lora_A.weight", halves(1, inputs)},
                       {"unet." + kLayer + ".lora_B.weight", halves(outputs, 1)}});
  }

  void expect_layer_raised(const Path& model, float amount) const {
    Arrays expected = unet_in("model");
    for (float& value : expected.at(kLayer + ".weight").values<float>()) value += amount;
    EXPECT_LT(difference(unet_in(model), expected), 1e-7);
  }

  void change_unet(const std::function<void(Arrays&)>& change) const {
    Arrays unet = unet_in("model");
    change(unet);
    write_safetensors(folder_ / "model" / kUnet, unet);
  }
};

TEST_F(Export, ARunBecomesASingleFileThatDrawsTheSamePicture) {
  succeed("train tiny.yml run_name=a checkpoint_every=2");
  succeed("export runs/a a.safetensors");
  succeed("generate tiny.yml run_name=a output=run.png");
  succeed("generate tiny.yml pretrained_model_name_or_path=a.safetensors base_model=model output=file.png");
  EXPECT_EQ(read_file(folder_ / "file.png"), read_file(folder_ / "run.png"));

  succeed("export a.safetensors back --base model");
  EXPECT_EQ(difference(unet_in("back"), unet_of("a")), 0);
  succeed("export runs/a/checkpoints/2 earlier");
  EXPECT_GT(difference(unet_in("earlier"), unet_of("a")), 0);
  EXPECT_GT(difference(unet_in("earlier"), unet_in("model")), 0);
}

TEST_F(Export, ALoraRunIsALoraOrIsMergedIntoItsBase) {
  succeed("train tiny.yml run_name=a lora_rank=2");
  succeed("export runs/a merged");
  succeed("export runs/a a.safetensors");
  succeed("export a.safetensors again --base model");
  EXPECT_GT(difference(unet_in("merged"), unet_in("model")), 1e-4);
  EXPECT_LT(difference(unet_in("again"), unet_in("merged")), 1e-7);
}

TEST_F(Export, LorasAreConvertedAndMergedAtTheirScales) {
  write_lora_file();
  succeed("export lora.safetensors kohya.safetensors --format kohya --base model --dtype float16");
  for (const auto& [name, array] : tensors("kohya.safetensors")) EXPECT_TRUE(name.starts_with("lora_unet_"));
  succeed("export kohya.safetensors peft --format peft --base model");
  succeed("export peft once --base model");
  expect_layer_raised("once", 0.25);
  succeed("export --lora kohya.safetensors:-0.5 --lora lora.safetensors:3 model twice");
  expect_layer_raised("twice", 0.625);
}

TEST_F(Export, ALoraOfAPublishedModelIsConvertedWithoutItsBase) {
  write_lora_file(640, 2048);
  EXPECT_THAT(succeed("export lora.safetensors kohya.safetensors --format kohya"), HasSubstr("SDXL"));
  EXPECT_TRUE(tensors("kohya.safetensors")
                  .contains("lora_unet_input_blocks_4_1_transformer_blocks_0_attn2_to_k.lora_up.weight"));
  succeed("export kohya.safetensors peft.safetensors --format peft");
  EXPECT_EQ(difference(tensors("peft.safetensors"), tensors("lora.safetensors")), 0);
  EXPECT_TRUE(is_refused("export lora.safetensors merged", {"--base"}));
  write_lora_file();
  EXPECT_TRUE(is_refused("export lora.safetensors other.safetensors", {"lora.safetensors", "--base"}));
}

TEST_F(Export, SdxlsVaeIsNotRunInFloat16) {
  succeed("export tiny/sdxl xl.safetensors --dtype float16");
  for (const auto& [name, array] : tensors("xl.safetensors"))
    EXPECT_EQ(array.dtype(), name.starts_with("first_stage_model.") ? DType::F32 : DType::F16) << name;
  succeed("export tiny/sdxl xl --dtype float16");
  EXPECT_TRUE(ModelConfig::read(folder_ / "xl/vae/config.json").flag("force_upcast", false));
}

TEST_F(Export, FluxsSingleFileSaysWhatItLeavesOut) {
  EXPECT_THAT(succeed("export tiny/flux flux.safetensors"), HasSubstr("transformer alone"));
  EXPECT_TRUE(tensors("flux.safetensors").contains("double_blocks.0.img_attn.qkv.weight"));
}

TEST_F(Export, FluxLayersThatDiffusersWouldSkipAreNamed) {
  write_safetensors(folder_ / "lora.safetensors",
                    {{"transformer.x_embedder.lora_A.weight", Array(DType::F32, {1, 16})},
                     {"transformer.x_embedder.lora_B.weight", Array(DType::F32, {16, 1})}});
  EXPECT_THAT(succeed("export lora.safetensors a.safetensors --format kohya --base tiny/flux"),
              HasSubstr("x_embedder"));
}

TEST_F(Export, AFailureLeavesNothingBehind) {
  change_unet([](Arrays& unet) { unet.at("conv_out.bias").values<float>()[0] = 70'000; });
  EXPECT_TRUE(is_refused("export model out/half --dtype float16", {"conv_out.bias", "bfloat16"}));
  EXPECT_TRUE(is_refused("export model out/half.safetensors --dtype float16", {"conv_out.bias"}));
  change_unet([](Arrays& unet) { unet.erase("conv_out.bias"); });
  EXPECT_TRUE(is_refused("export model out/whole", {kUnet, "conv_out.bias"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder_ / "out"));
}

TEST_F(Export, RequestsThatCannotBeMetAreRefused) {
  write_lora_file();
  EXPECT_TRUE(is_refused("export model photos/", {"photos", "exists"}));
  EXPECT_TRUE(is_refused("export model lora.safetensors", {"lora.safetensors", "exists"}));
  EXPECT_TRUE(is_refused("export model a.ckpt", {".safetensors"}));
  EXPECT_TRUE(is_refused("export model a --format single-file", {".safetensors"}));
  EXPECT_TRUE(is_refused("export model a.safetensors --format diffusers", {"folder"}));
  EXPECT_TRUE(is_refused("export model a.safetensors --format kohya", {"not a LoRA"}));
  EXPECT_TRUE(is_refused("export model a --base model", {"--base"}));
  EXPECT_TRUE(is_refused("export lora.safetensors a --format peft --lora lora.safetensors", {"--lora"}));
  EXPECT_TRUE(is_refused("export model a --dtype int8", {"bfloat16"}));
  EXPECT_TRUE(is_refused("export model a dtype=float16", {"--dtype"}));
  EXPECT_TRUE(is_refused("export absent.safetensors a", {"absent.safetensors"}));
}

TEST_F(Export, NothingIsWrittenWhenTheLauncherAsksForAPlugin) {
  EXPECT_EQ(shell("BRUME_PRINT_PLUGIN=1 $brume export model copy").output, "");
  EXPECT_FALSE(exists(folder_ / "copy"));
}

TEST(PublishedShapes, AreThoseOfThePublishedConfigurations) {
  const auto models = external_data("models");
  if (!models) GTEST_SKIP() << "BRUME_TEST_DATA is not set";
  const std::map<std::string, std::pair<std::string, std::string>> folders{{"SD 1", {"sd15", "sd1"}},
                                                                           {"SD 2", {"sd21", "sd2"}},
                                                                           {"SDXL", {"sdxl", "sdxl"}},
                                                                           {"Flux", {"flux-dev", "flux"}}};
  for (const auto& [name, shapes] : published_shapes()) {
    if (name.starts_with("Wan")) continue;  // whose sizes test_lora_files.py takes from diffusers
    const auto& [published, tiny] = folders.at(name);
    StoredModel model = open_model({*models / published});
    model.tokenizers = open_model({fixture("models/" + tiny)}).tokenizers;
    Options options;
    options.activations_dtype = DType::F32;
    ModelShapes expected = open_family(model, options, Purpose::Sampling)->shapes();
    expected.erase("vae");
    EXPECT_TRUE(shapes == expected) << name;
  }
}

}  // namespace
}  // namespace brume::testing
