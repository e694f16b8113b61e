// Models as their configuration files describe them.
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "base/safetensors.h"
#include "engine/native/native_engine.h"
#include "families/family.h"
#include "models/unet.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

TEST(UNet, FollowsAnUnusualConfiguration) {
  const auto engine = make_native_engine();
  const StoredPart stored = read_part_folder(ModelFolder::open(fixture("models/reference/variant")));
  Parameters parameters("unet", {});
  const UNet unet(parameters.root(), UNetConfig(stored.config));
  parameters.load(*engine, stored.tensors());
  Arrays example = SafetensorsFile(fixture("models/reference/variant/example.safetensors")).read_all();
  example["input"] = channels_last(example["input"]);
  const Arrays results = Compiled(*engine, "run", [&](const NamedTensors& in) {
    return NamedTensors{{"y", unet({in.at("input"), in.at("timesteps"), in.at("text")})}};
  })(example);
  EXPECT_LT(relative_error(channels_first(results.at("y")), example["output"]), 1e-4);
}

TEST(UNet, RefusesWhatItDoesNotImplement) {
  EXPECT_TRUE(refuses([] { UNetConfig(ModelConfig(R"({"addition_embed_type": "image"})", "config.json")); },
                      {"config.json", "addition_embed_type"}));
}

class Published : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!external_data("")) GTEST_SKIP() << "BRUME_TEST_DATA is not set";
  }

  static std::unique_ptr<Family> open(const std::string& model) {
    std::map<std::string, std::string> files;
    const Path root = *external_data("models") / model;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root))
      if (entry.is_regular_file()) files[entry.path().lexically_relative(root)] = read_file(entry);
    for (const std::string file : {"vocab.json", "merges.txt"}) {
      files["tokenizer/" + file] = read_file(*external_data("tokenizers/clip") / file);
      if (model == "sdxl") files["tokenizer_2/" + file] = files["tokenizer/" + file];
    }
    if (model.starts_with("flux"))
      files["tokenizer_2/spiece.model"] = read_file(*external_data("tokenizers/t5/spiece.model"));
    return open_family(read_model_folder(ModelFolder::in_memory(model, files)), load_options("sd15"),
                       Purpose::Sampling);
  }
};

TEST_F(Published, ModelsHaveTheirSizes) {
  using Counts = std::map<std::string, Index>;
  constexpr Index kClip = 123'060'480;
  constexpr Index kVae = 83'653'863;
  const auto flux = [&](Index transformer) {
    return Counts{{"transformer", transformer},
                  {"text_encoder", kClip},
                  {"text_encoder_2", 4'762'310'656},
                  {"vae", 83'819'683}};
  };
  const std::map<std::string, Counts> models{
      {"sd15", {{"unet", 859'520'964}, {"text_encoder", kClip}, {"vae", kVae}}},
      {"sd21", {{"unet", 865'910'724}, {"text_encoder", 340'387'840}, {"vae", kVae}}},
      {"sdxl",
       {{"unet", 2'567'463'684}, {"text_encoder", kClip}, {"text_encoder_2", 694'659'840}, {"vae", kVae}}},
      {"flux-dev", flux(11'901'408'320)},
      {"flux-schnell", flux(11'891'178'560)}};
  for (const auto& [model, expected] : models) {
    Counts counts;
    for (const auto& [part, types] : open(model)->shapes())
      for (const auto& [name, type] : types) counts[part] += type.size();
    EXPECT_EQ(counts, expected) << model;
  }
}

TEST_F(Published, FluxHasTheNamesOfItsIndexFiles) {
  for (const std::string model : {"flux-dev", "flux-schnell"}) {
    const ModelShapes shapes = open(model)->shapes();
    for (const auto& [part, stem] :
         {std::pair{"transformer", "diffusion_pytorch_model"}, {"text_encoder_2", "model"}}) {
      const std::map<std::string, std::string> index =
          read_json(*external_data("models") / model / part / (std::string(stem) + ".safetensors.index.json"))
              .at("weight_map");
      EXPECT_EQ(std::set(std::from_range, std::views::keys(shapes.at(part))),
                std::set(std::from_range, std::views::keys(index)));
    }
  }
}

TEST_F(Published, TokenizersPadInTheirOwnWays) {
  const std::vector<std::string> caption{"A photo of a cat"};
  for (const auto& [model, name, padding] : {std::tuple{"sd15", "token_ids", 49407},
                                             {"sd21", "token_ids", 0},
                                             {"sdxl", "token_ids", 49407},
                                             {"sdxl", "token_ids_2", 0}}) {
    const auto ids = open(model)->tokenize(caption, Purpose::Sampling).at(name).to_vector<int>();
    EXPECT_EQ(std::vector(ids.begin(), ids.begin() + 8),
              (std::vector{49406, 320, 1125, 539, 320, 2368, 49407, padding}));
  }
  for (const auto& [model, length] : {std::pair{"flux-dev", 512}, {"flux-schnell", 256}})
    EXPECT_EQ(open(model)->tokenize(caption, Purpose::Sampling).at("token_ids_2").size(), length);
}

}  // namespace
}  // namespace brume::testing
