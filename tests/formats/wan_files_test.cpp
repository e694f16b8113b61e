#include <nlohmann/json.hpp>
#include <set>

#include "formats/containers/torch_writer.h"
#include "formats/single_file_checks.h"
#include "formats/tensor_file.h"
#include "formats/wan_folder.h"

namespace brume::testing {
namespace {

class WanFiles : public SingleFile {
 protected:
  // Without Brume's own settings, as the makers publish it.
  static Path publish(const std::string& family, const Path& folder) {
    wan_folder::write(open_model({tiny(family)}), folder);
    Json config = read_json(folder / "config.json");
    config.erase("_brume");
    write_json(folder / "config.json", config);
    return folder;
  }

  static Json index_of(const Path& folder) { return read_json(folder / "model_index.json"); }
};

class EachTask : public WanFiles, public ::testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(WanFiles, EachTask, ::testing::Values("wan/t2v", "wan/i2v"),
                         [](const auto& family) { return family.param.substr(4); });

TEST_P(EachTask, RoundTripsThroughBothKindsOfFolderAndASingleFile) {
  const StoredModel model = open_model({tiny(GetParam())});
  wan_folder::write(model, folder_ / "original");
  single_file::write_model(open_model({folder_ / "original"}), file_);
  write_model_folder(open_model({.name = file_, .base = folder_ / "original"}), folder_ / "back");
  const StoredModel back = open_model({folder_ / "back"});
  expect_same(back, model);
  EXPECT_EQ(back.scheduler.text(), model.scheduler.text());
  EXPECT_EQ(index_of(folder_ / "back"), index_of(tiny(GetParam())));
  for (const auto& [which, part] : model.parts) EXPECT_EQ(back.part(which).config.text(), part.config.text());
  for (const auto& [which, files] : model.tokenizers) EXPECT_EQ(back.tokenizer(which).list(), files.list());
}

TEST_P(EachTask, TheSizesOfTheMakersFolderComeFromItsTensors) {
  const StoredModel expected = open_model({tiny(GetParam())});
  const StoredModel model = open_model({publish(GetParam(), folder_ / "original")});
  expect_same(model, expected);
  EXPECT_EQ(Json::parse(model.index.text()), index_of(tiny(GetParam())));
  const std::set<std::string> unseen{
      "attn_scales", "dropout", "latents_mean", "latents_std", "scalable_attention", "tie_word_embeddings"};
  for (const auto& [which, part] : expected.parts) {
    const Json found = Json::parse(model.part(which).config.text());
    const Json wanted = Json::parse(part.config.text());
    for (const auto& [key, value] : wanted.items()) {
      // CLIP's heads keep their published size.
      if (unseen.contains(key) || (which == "image_encoder" && key == "num_attention_heads")) continue;
      EXPECT_EQ(found.value(key, Json()), value) << which << ' ' << key;
    }
  }
}

TEST_P(EachTask, ALoneTransformerIsReadAsComfyUiUsersHaveIt) {
  const StoredModel expected = open_model({tiny(GetParam())});
  const Arrays alone = tensors_of(GetParam());
  expect_same(open(alone, tiny(GetParam())), expected);
  expect_same(open(prefixed("", expected.part("transformer").tensors()), tiny(GetParam())), expected);

  Arrays all_in_one = prefixed("vae.", single_file::under_wan_names(expected, "vae"));
  all_in_one.merge(prefixed("text_encoders.umt5xxl.transformer.", expected.part("text_encoder").tensors()));
  all_in_one["text_encoders.spiece_model"] = Array(DType::U8, {5});
  for (const auto& [name, array] : alone) all_in_one["model.diffusion_model." + name] = array;
  const StoredModel model = open(
      all_in_one, altered(GetParam(), "transformer", {{"num_attention_heads", "40"}, {"num_layers", "40"}}));
  expect_same(model, expected);
  for (const auto* key : {"num_attention_heads", "num_layers"})
    EXPECT_EQ(model.part("transformer").config.integer(key, 0),
              expected.part("transformer").config.integer(key, -1));
}

TEST_F(WanFiles, TheMakersThirdNormIsDiffusersSecond) {
  const Array ours = tensors_of("wan/t2v").at("blocks.1.norm3.weight");
  EXPECT_EQ(
      relative_error(
          ours, open_model({tiny("wan/t2v")}).part("transformer").tensors().read("blocks.1.norm2.weight")),
      0);
}

TEST_F(WanFiles, AFolderOnTheHubIsOpenedWithoutItsWeights) {
  const Path repository = publish("wan/i2v", cached("Wan-AI", "Wan2.1-I2V-14B-480P"));
  for (const auto& entry : std::filesystem::directory_iterator(repository))
    if (is_weight_file_name(entry.path().string())) write_file(entry.path(), "not read");
  const StoredModel model = open_model({"Wan-AI/Wan2.1-I2V-14B-480P"});
  EXPECT_EQ(model.part("transformer").config.integer("attention_head_dim", 0), 14);
  EXPECT_EQ(model.part("text_encoder").config.integer("d_model", 0), 4096);
  EXPECT_EQ(model.scheduler.number("flow_shift", 0), 3);
  EXPECT_TRUE(refuses([&] { model.part("vae").tensors(); }, {"Wan2.1_VAE.pth"}));
}

TEST_F(WanFiles, TheTextHalfOfTheMakersClipIsPassedOver) {
  const Path file =
      publish("wan/i2v", folder_ / "original") / "models_clip_open-clip-xlm-roberta-large-vit-huge-14.pth";
  Arrays clip = prefixed("", open_tensor_file(file));
  clip["textual.norm.weight"] = clip["log_scale"] = Array::scalar(1.0F).to(DType::F16);
  write_safetensors(file_, clip);
  write_torch_archive(file, open_tensor_file(file_));
  EXPECT_EQ(open_tensor_file(file).read("log_scale").to_vector<float>(), std::vector{1.0F});
  expect_same(open_model({folder_ / "original"}), open_model({tiny("wan/i2v")}));
}

TEST_F(WanFiles, AVaeIsTakenFromAnyLayoutButOnlyForWan) {
  const StoredModel model = open_model({tiny("wan/t2v")});
  const Path original = publish("wan/t2v", folder_ / "original");
  const Path file = original / "Wan2.1_VAE.pth";
  for (const Path& name : {original, file, Path(tiny("wan/vae/diffusion_pytorch_model.safetensors"))})
    expect_same(open_part({name}, model, "vae"), model.part("vae"));
  EXPECT_EQ(open_part({file}, model, "vae").config.numbers("latents_std"), (std::vector{2.8, 1.4, 2.0}));
  EXPECT_TRUE(refuses([&] { std::ignore = open_part({file}, open_model({tiny("sd1")}), "vae"); },
                      {"another family"}));
  EXPECT_TRUE(refuses([&] { open_as("vae", tensors_of("sd1"), model); }, {"another family"}));
}

TEST_F(WanFiles, OtherModelsOfWanAreToldForWhatTheyAre) {
  EXPECT_TRUE(is_refused(tensors_of("wan/i2v"), "Wan-AI/Wan2.1-I2V-14B-720P-Diffusers"));
  Arrays tensors = tensors_of("wan/t2v");
  EXPECT_TRUE(is_refused(tensors, "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"));
  tensors["patch_embedding.weight"] = Array(DType::F32, {28, 10, 1, 2, 2});
  EXPECT_TRUE(is_refused(tensors, "Wan 2.2"));
  tensors["vace_patch_embedding.weight"] = Array::scalar(1.0F);
  EXPECT_TRUE(is_refused(tensors, "vace_patch_embedding"));

  const Path original = publish("wan/t2v", folder_ / "original");
  write_file(original / "config.json", R"({"_class_name": "WanModel", "model_type": "ti2v"})");
  EXPECT_TRUE(refuses([&] { std::ignore = open_model({original}); }, {"config.json", "ti2v"}));
}

TEST_F(WanFiles, AnIndexMayListPartsAsAbsentButNotASecondTransformer) {
  const Path copy = altered("wan/t2v", "vae", {});
  Json index = index_of(copy);
  index["transformer_2"] = index["image_encoder"] = {nullptr, nullptr};
  write_json(copy / "model_index.json", index);
  EXPECT_EQ(open_model({copy}).parts.size(), 3);
  index["transformer_2"] = index["transformer"];
  write_json(copy / "model_index.json", index);
  EXPECT_TRUE(refuses([&] { std::ignore = open_model({copy}); }, {"transformer_2", "Wan 2.2"}));
}

TEST_F(WanFiles, OldAndNewSpellingsOfTheFoldersTensorsAreRead) {
  const StoredModel expected = open_model({tiny("wan/i2v")});
  const Path copy = altered("wan/i2v", "text_encoder", {{"torch_dtype", R"("float16")"}});
  Arrays transformer = prefixed("", expected.part("transformer").tensors());
  transformer["blocks.0.attn2.norm_added_q.weight"] = Array(DType::F32, {28});
  write_safetensors(copy / "transformer/diffusion_pytorch_model.safetensors", transformer);
  Arrays vision = below("vision_model.", prefixed("", expected.part("image_encoder").tensors()));
  vision["visual_projection.weight"] =
      expected.part("image_encoder").tensors().read("visual_projection.weight");
  write_safetensors(copy / "image_encoder/model.safetensors", vision);
  Arrays text = prefixed("", expected.part("text_encoder").tensors());
  text["encoder.embed_tokens.weight"] = text.at("shared.weight");
  write_safetensors(copy / "text_encoder/model.safetensors", text);
  expect_same(open_model({copy}), expected);

  // A configuration names the type of the bulk of its weights.
  text.at("shared.weight") = text.at("shared.weight").to(DType::BF16);
  write_safetensors(copy / "text_encoder/model.safetensors", text);
  write_model_folder(open_model({copy}), folder_ / "back");
  EXPECT_EQ(read_json(folder_ / "back/text_encoder/config.json").at("torch_dtype"), "bfloat16");
}

}  // namespace
}  // namespace brume::testing
