#include "formats/lora.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "base/safetensors.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;

constexpr auto kQuery = "down_blocks.0.attentions.0.transformer_blocks.0.attn1.to_q";
constexpr auto kOutput = "down_blocks.0.attentions.0.transformer_blocks.0.attn1.to_out.0";
constexpr auto kConvolution = "down_blocks.0.resnets.0.conv1";
constexpr auto kClipQuery = "text_model.encoder.layers.0.self_attn.q_proj";

TensorTypes weights(const std::map<std::string, Shape>& layers) {
  TensorTypes types;
  for (const auto& [name, shape] : layers) types[name + ".weight"] = {.shape = shape};
  return types;
}

ModelShapes sd() {
  return {{"unet", weights({{kQuery, {4, 4}}, {kOutput, {4, 4}}, {kConvolution, {6, 4, 3, 3}}})},
          {"text_encoder",
           weights({{kClipQuery, {4, 4}}, {"text_model.encoder.layers.0.self_attn.out_proj", {4, 4}}})}};
}

ModelShapes sdxl() {
  ModelShapes model = sd();
  model["unet"].merge(weights({{"add_embedding.linear_1", {4, 6}}}));
  model["text_encoder_2"] = model["text_encoder"];
  return model;
}

ModelShapes flux() {
  return {{"transformer", weights({{"single_transformer_blocks.0.attn.to_q", {4, 4}},
                                   {"single_transformer_blocks.0.attn.to_k", {4, 4}},
                                   {"single_transformer_blocks.0.attn.to_v", {4, 4}},
                                   {"single_transformer_blocks.0.proj_mlp", {16, 4}},
                                   {"single_transformer_blocks.0.proj_out", {4, 20}},
                                   {"norm_out.linear", {8, 4}},
                                   {"proj_out", {2, 4}}})},
          {"text_encoder", sd()["text_encoder"]},
          {"text_encoder_2", weights({{"encoder.block.0.layer.0.SelfAttention.q", {4, 4}}})}};
}

ModelShapes wan() {
  return {{"transformer", weights({{"patch_embedding", {4, 3, 1, 2, 2}},
                                   {"condition_embedder.time_proj", {24, 4}},
                                   {"blocks.0.attn1.to_q", {4, 4}},
                                   {"blocks.0.attn2.to_k", {4, 4}},
                                   {"blocks.0.attn2.add_k_proj", {4, 4}},
                                   {"blocks.0.attn2.add_v_proj", {4, 4}},
                                   {"blocks.0.ffn.net.2", {4, 6}},
                                   {"proj_out", {12, 4}}})}};
}

Array noise(const Shape& shape) {
  static std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed): the same on every run
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = std::normal_distribution<float>()(generator);
  return Array::of(shape, values);
}

// Mixed ranks and scales, on every layer but the keys and CLIP's output projections.
Lora random_lora(const ModelShapes& model) {
  Lora lora;
  for (Index count = 0; const auto& [part, types] : model) {
    for (const auto& [name, type] : types) {
      if (name.contains("to_k") || name.contains("out_proj")) continue;
      Shape down = type.shape;
      down.front() = 1 + ++count % 3;
      Shape up{type.shape.front(), down.front()};
      up.resize(down.size(), 1);
      lora[part][name.substr(0, name.rfind('.'))] = {noise(down), noise(up),
                                                     0.3 * static_cast<double>(count)};
    }
  }
  return lora;
}

StoredTensors in_memory(const Arrays& arrays, const Metadata& metadata = {}) {
  StoredTensors stored{"mine", {}, [=](const std::string& name) { return arrays.at(name); }, metadata};
  for (const auto& [name, array] : arrays) stored.types[name] = array.type();
  return stored;
}

Arrays factors(const std::string& down, const std::string& up) {
  return {{down, noise({2, 4})}, {up, noise({4, 2})}};
}

Arrays peft_factors(const std::string& stem) {
  return factors(stem + ".lora_A.weight", stem + ".lora_B.weight");
}

// The weight of a layer of a model whose weights are all `before`, after merging.
Array merged_weight(const Array& before, const LoraLayer& layer, double strength = 1) {
  const ModelConfig config("{}", "config");
  StoredModel model{"model", config, config};
  model.parts.emplace("unet", StoredPart{config, [&] { return in_memory({{"a.weight", before}}); }});
  return merged(model, {{"unet", {{"a", layer}}}}, strength).part("unet").tensors().read("a.weight");
}

Array change_of(const LoraLayer& layer) {
  Shape shape = layer.down.shape();
  shape.front() = layer.up.shape().front();
  return merged_weight(Array(DType::F32, shape), layer);
}

StoredTensors written(const TempFolder& folder, const Lora& lora, LoraLayout layout,
                      const ModelShapes& model) {
  write_lora(folder / "lora.safetensors", lora, layout, {}, model);
  return open_lora_file(folder.path());
}

TEST(Lora, WansIsReadUnderTheNamesOfEachTrainer) {
  for (const auto* stem :
       {"transformer.blocks.0.attn1.to_q", "base_model.model.blocks.0.attn1.to_q",
        "diffusion_model.blocks.0.self_attn.q", "lora_unet_blocks_0_self_attn_q",
        "lora_unet__blocks_0_self_attn_q", "blocks.0.self_attn.q", "pipe.dit.blocks.0.self_attn.q"}) {
    const std::string name = stem;
    const Arrays file = factors(name + ".lora_A.default.weight", name + ".lora_B.default.weight");
    EXPECT_THAT(read_lora(in_memory(file), wan()).at("transformer"), ElementsAre(Key("blocks.0.attn1.to_q")))
        << stem;
  }
  Arrays distilled = peft_factors("diffusion_model.blocks.0.self_attn.q");
  distilled["diffusion_model.blocks.0.self_attn.q.diff_b"] = noise({4});
  EXPECT_TRUE(refuses([&] { std::ignore = read_lora(in_memory(distilled), wan()); }, {"diff_b", "bias"}));
}

TEST(Lora, WansIsWrittenWithTheLayersThatDiffusersInsistsOn) {
  const TempFolder folder;
  const Lora keys{{"transformer", {{"blocks.0.attn2.add_k_proj", {noise({2, 4}), noise({4, 2}), 1.5}}}}};
  const std::string stem = "diffusion_model.blocks.0.cross_attn.";
  EXPECT_THAT(written(folder, keys, LoraLayout::Everywhere, {}).types,
              ElementsAre(Key(stem + "k_img.lora_A.weight"), Key(stem + "k_img.lora_B.weight"),
                          Key(stem + "v_img.lora_A.weight"), Key(stem + "v_img.lora_B.weight")));
  const StoredTensors kohya = written(folder, keys, LoraLayout::Kohya, wan());
  EXPECT_EQ(kohya.types.size(), 5 * 3);
  EXPECT_EQ(kohya.types.at("lora_unet_blocks_0_ffn_2.lora_down.weight").shape, (Shape{2, 6}));
  EXPECT_THAT(read_lora(kohya, wan()).at("transformer"), ElementsAre(Key("blocks.0.attn2.add_k_proj")));
}

TEST(Lora, EveryLayoutReturnsTheFactorsAsTrainedAndHasTheirChangeWithoutOurMetadata) {
  const TempFolder folder;
  for (const ModelShapes& model : {sd(), sdxl(), flux(), wan()}) {
    const Lora trained = random_lora(model);
    for (const auto layout : {LoraLayout::Peft, LoraLayout::Kohya, LoraLayout::Everywhere}) {
      StoredTensors stored = written(folder, trained, layout, model);
      const Lora read = read_lora(stored, model);
      stored.metadata.erase("brume.trained_scales");
      const Lora by_others = read_lora(stored, model);
      for (const auto& [part, layers] : trained) {
        EXPECT_EQ(read.at(part).size(), layers.size());
        for (const auto& [name, layer] : layers) {
          SCOPED_TRACE(name);
          EXPECT_EQ(relative_error(read.at(part).at(name).down, layer.down), 0);
          EXPECT_LT(relative_error(read.at(part).at(name).up, layer.up), 3e-7);
          EXPECT_NEAR(read.at(part).at(name).scale, layer.scale, 3e-7);
          EXPECT_LT(relative_error(change_of(by_others.at(part).at(name)), change_of(layer)), 1e-6);
        }
      }
    }
  }
}

TEST(Lora, KohyasNamesDependOnTheFamily) {
  const TempFolder folder;
  const auto has = [&](const ModelShapes& model, const std::string& stem) {
    return written(folder, random_lora(model), LoraLayout::Kohya, model).types.contains(stem + ".alpha");
  };
  EXPECT_TRUE(has(sd(), "lora_unet_down_blocks_0_resnets_0_conv1"));
  EXPECT_TRUE(has(sd(), "lora_te_text_model_encoder_layers_0_self_attn_q_proj"));
  EXPECT_TRUE(has(sdxl(), "lora_unet_input_blocks_1_0_in_layers_2"));
  EXPECT_TRUE(has(sdxl(), "lora_te1_text_model_encoder_layers_0_self_attn_q_proj"));
  EXPECT_TRUE(has(flux(), "lora_unet_single_blocks_0_linear1"));
  EXPECT_TRUE(has(flux(), "lora_te3_encoder_block_0_layer_0_SelfAttention_q"));
}

TEST(Lora, AFusedLayerIsCutIntoItsPiecesAndKeepsItsRankWhenWrittenAgain) {
  const Arrays file{{"diffusion_model.single_blocks.0.linear1.lora_A.weight", noise({2, 4}).to(DType::F16)},
                    {"diffusion_model.single_blocks.0.linear1.lora_B.weight", noise({28, 2}).to(DType::F16)}};
  const Lora lora = read_lora(in_memory(file), flux());
  const Array& up = file.rbegin()->second;
  EXPECT_EQ(
      relative_error(lora.at("transformer").at("single_transformer_blocks.0.attn.to_k").up.row(1), up.row(5)),
      0);
  const TempFolder folder;
  const Array again = written(folder, lora, LoraLayout::Kohya, flux())
                          .read("lora_unet_single_blocks_0_linear1.lora_up.weight");
  EXPECT_EQ(again.type(), up.type());
  EXPECT_EQ(relative_error(again, up), 0);
}

TEST(Lora, TheHalvesOfFluxsLastModulationAreSwapped) {
  const std::string stem = "lora_unet_final_layer_adaLN_modulation_1";
  const Lora lora =
      read_lora(in_memory({{stem + ".lora_down.weight", noise({1, 4})},
                           {stem + ".lora_up.weight", Array::of<float>({8, 1}, {0, 1, 2, 3, 4, 5, 6, 7})}}),
                flux());
  EXPECT_THAT(lora.at("transformer").at("norm_out.linear").up.to_vector<float>(),
              ElementsAre(4, 5, 6, 7, 0, 1, 2, 3));
}

TEST(Lora, OlderAndPeftsOwnNamesAreReadWithScaleOne) {
  const std::string attention = "down_blocks.0.attentions.0.transformer_blocks.0.attn1";
  const std::string clip = "text_encoder.text_model.encoder.layers.0.self_attn";
  const auto down_and_up = [](const std::string& stem) {
    return factors(stem + ".down.weight", stem + ".up.weight");
  };
  for (const Arrays& file :
       {down_and_up(attention + ".processor.to_out_lora"),
        down_and_up("unet." + attention + ".to_out.0.lora"),
        peft_factors("base_model.model." + attention + ".to_out.0"),
        peft_factors("diffusion_model.input_blocks.1.1.transformer_blocks.0.attn1.to_out.0"),
        factors(attention + ".to_out.0.lora_A.default.weight",
                attention + ".to_out.0.lora_B.default.weight")})
    EXPECT_EQ(read_lora(in_memory(file), sd()).at("unet").at(kOutput).scale, 1);
  for (const Arrays& file :
       {down_and_up(clip + ".to_q_lora"), down_and_up(clip + ".q_proj.lora_linear_layer"),
        peft_factors("text_encoder.encoder.layers.0.self_attn.q_proj")})
    EXPECT_THAT(read_lora(in_memory(file), sd()).at("text_encoder"), ElementsAre(Key(kClipQuery)));
}

TEST(Lora, AlphaComesFromPeftsSettingsBesideTheFile) {
  const TempFolder folder;
  write_safetensors(folder / "adapter_model.safetensors",
                    peft_factors(std::string("base_model.model.") + kQuery));
  const auto scale = [&](std::string_view settings) {
    write_file(folder / "adapter_config.json", settings);
    const auto of = [](const Path& name) {
      return read_lora(open_lora_file(name), sd()).at("unet").at(kQuery).scale;
    };
    EXPECT_EQ(of(folder / "adapter_model.safetensors"), of(folder.path()));
    return of(folder.path());
  };
  EXPECT_EQ(scale(R"({"lora_alpha": 6, "alpha_pattern": {"o_q": 1, "^to_q": 1}})"), 3);
  EXPECT_EQ(scale(R"({"lora_alpha": 6, "alpha_pattern": {"attn1.to_q": 1}})"), 0.5);
  EXPECT_EQ(scale(R"({"lora_alpha": 6, "alpha_pattern": {"attn\\d.to_[qk]": 8}})"), 4);
  EXPECT_EQ(scale(R"({"lora_alpha": 6, "use_rslora": true})"), 6 / std::sqrt(2));
  for (const auto* settings :
       {"", "[1]", R"({"lora_alpha": Infinity})", R"({"lora_alpha": "6"})", R"({"alpha_pattern": {"(": 1}})",
        R"({"alpha_pattern": {"((.*)*)*!": 1}})", R"({"init_lora_weights": "pissa_niter_4"})"})
    EXPECT_TRUE(refuses([&] { scale(settings); }, {"PEFT settings", "adapter_model.safetensors"}));
}

TEST(Lora, WhatCannotBeAppliedIsRefusedByName) {
  const std::string stem = std::string("unet.") + kQuery;
  const auto with = [&](const std::string& name, const Array& tensor, const Metadata& metadata = {}) {
    Arrays file = peft_factors(stem);
    file[name] = tensor;
    return [=] { std::ignore = read_lora(in_memory(file, metadata), sd()); };
  };
  const Array one = Array::scalar(1.0F);
  EXPECT_TRUE(refuses(with(stem + ".dora_scale", one), {"mine", "DoRA"}));
  EXPECT_TRUE(refuses(with(stem + ".diff_b", one), {"diff_b", "bias"}));
  EXPECT_TRUE(refuses(with(stem + ".hada_w1_a", one), {"LoHa"}));
  EXPECT_TRUE(refuses(with(stem + ".lokr_w1", one), {"LoKr"}));
  EXPECT_TRUE(refuses(with("lora_te2_other.alpha", one), {"lora_te2_other.alpha", "no layer"}));
  EXPECT_TRUE(refuses(with(std::string(kOutput) + ".alpha", one), {kOutput, "lacks"}));
  EXPECT_TRUE(refuses(with(stem + ".lora_B.weight", noise({5, 2})), {kQuery, "[5, 2]", "[4, 4]"}));
  EXPECT_TRUE(refuses(with(stem + ".lora_A.weight", one), {kQuery, "other sizes"}));
  EXPECT_TRUE(refuses(with(stem + ".alpha", Array::scalar(NAN)), {"NaN"}));
  EXPECT_TRUE(refuses(with(stem + ".alpha", noise({2})), {"one number"}));
  EXPECT_TRUE(refuses(with(stem + ".alpha", one, {{"brume.format_version", "2"}}), {"Upgrade"}));
}

TEST(Lora, AFactorBeyondFloat16IsNotWrittenAsInfinity) {
  const TempFolder folder;
  const Lora lora{{"unet", {{kQuery, {Array::of<float>({1, 4}, {0, 0, 0, 1e5}), noise({4, 1})}}}}};
  EXPECT_TRUE(refuses([&] { write_lora(folder / "a.safetensors", lora, LoraLayout::Peft, DType::F16); },
                      {kQuery, "bfloat16"}));
}

TEST(Lora, AFolderMustSayWhichFileIsMeant) {
  const TempFolder folder;
  const auto open = [&] { return open_lora_file(folder.path()); };
  EXPECT_TRUE(refuses(open, {"no LoRA file"}));
  write_safetensors(folder / "a.safetensors", peft_factors("a"));
  write_file(folder / "optimizer.bin", "");
  EXPECT_EQ(open().types.size(), 2);
  write_safetensors(folder / "b.safetensors", peft_factors("b"));
  EXPECT_TRUE(refuses(open, {"a.safetensors", "b.safetensors"}));
}

TEST(Lora, MergingAddsTheScaledProductAndKeepsTheWeightsType) {
  const LoraLayer layer{Array::of<float>({2, 2}, {1, 2, 3, 4}), Array::of<float>({2, 2}, {1, 0, 1, 1}), 0.5};
  const Array after = merged_weight(Array::of<float>({2, 2}, {1, 1, 1, 1}).to(DType::BF16), layer, 4);
  EXPECT_EQ(after.dtype(), DType::BF16);
  EXPECT_THAT(after.to_vector<float>(), ElementsAre(3, 5, 9, 13));
  EXPECT_TRUE(refuses([&] { merged_weight(noise({3, 2}), layer); }, {"mine", "no layer a"}));
}

}  // namespace
}  // namespace brume::testing
