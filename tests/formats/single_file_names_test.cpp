#include <nlohmann/json.hpp>

#include "base/json.h"
#include "formats/single_file/names.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using single_file::Network;
using single_file::Transform;
using Pieces = std::map<std::string, std::vector<std::string>>;

Pieces pieces_of(const single_file::Translation& translation) {
  EXPECT_EQ(translation.strangers, std::vector<std::string>());
  Pieces pieces;
  for (const auto& [name, recipe] : translation.recipes) pieces[name] = recipe.pieces;
  return pieces;
}

void expect_both_ways(Network network, const Pieces& expected) {
  TensorTypes single;
  TensorTypes diffusers;
  for (const auto& [name, pieces] : expected) {
    single[name] = {};
    for (const std::string& piece : pieces) diffusers[piece] = {};
  }
  ASSERT_FALSE(expected.empty());
  EXPECT_EQ(pieces_of(translate_diffusers_names(network, diffusers)), expected);
  EXPECT_EQ(pieces_of(translate_single_file_names(network, single)), expected);
}

// The list's diffusers names begin with their part and an underscore.
Pieces listed(const Json& list, const std::string& prefix) {
  Pieces result;
  const auto add = [&](const std::string& name, const std::string& piece) {
    if (name.starts_with(prefix))
      result[name.substr(prefix.size())].push_back(piece.substr(piece.find('_') + 1));
  };
  for (const auto& [name, piece] : list.at("ldm_diffusers_keymap").items()) add(name, piece);
  for (const auto& [name, joined] : list.at("ldm_diffusers_operator_map").items())
    for (const Json& piece : joined.at("cat")) add(name, piece);
  return result;
}

TEST(SingleFileNames, AreThoseOfPublishedFiles) {
  const auto folder = external_data("single-file-keys");
  if (!folder) GTEST_SKIP() << "BRUME_TEST_DATA is not set";
  for (const auto& [file, open_clip] :
       std::map<std::string, std::string>{{"sd1.json", ""},
                                          {"sd2.json", "cond_stage_model.model."},
                                          {"sdxl.json", "conditioner.embedders.1.model."}}) {
    SCOPED_TRACE(file);
    const Json list = read_json(*folder / file);
    expect_both_ways(Network::Unet, listed(list, "model.diffusion_model."));
    expect_both_ways(Network::Vae, listed(list, "first_stage_model."));
    if (!open_clip.empty()) expect_both_ways(Network::OpenClip, listed(list, open_clip));
  }
}

TEST(SingleFileNames, CoverThePublishedFluxTransformer) {
  const auto index =
      external_data("models/flux-dev/transformer/diffusion_pytorch_model.safetensors.index.json");
  if (!index) GTEST_SKIP() << "BRUME_TEST_DATA is not set";
  const Json list = read_json(*index);
  TensorTypes tensors;
  for (const auto& [name, shard] : list.at("weight_map").items()) tensors[name] = {};
  const Pieces pieces = pieces_of(translate_diffusers_names(Network::Flux, tensors));
  EXPECT_EQ(pieces.size(), 780);  // as in flux1-dev.safetensors
  expect_both_ways(Network::Flux, pieces);
}

TEST(SingleFileNames, FluxJoinsProjectionsAndSwapsItsLastModulation) {
  const auto [recipes, strangers] =
      translate_single_file_names(Network::Flux, {{"single_blocks.12.linear1.bias", {}},
                                                  {"final_layer.adaLN_modulation.1.weight", {}},
                                                  {"img_in.gain", {}}});
  EXPECT_EQ(
      recipes.at("single_blocks.12.linear1.bias").pieces,
      (std::vector<std::string>{
          "single_transformer_blocks.12.attn.to_q.bias", "single_transformer_blocks.12.attn.to_k.bias",
          "single_transformer_blocks.12.attn.to_v.bias", "single_transformer_blocks.12.proj_mlp.bias"}));
  EXPECT_EQ(recipes.at("final_layer.adaLN_modulation.1.weight").transform, Transform::HalvesSwapped);
  EXPECT_EQ(strangers, std::vector<std::string>{"img_in.gain"});
}

}  // namespace
}  // namespace brume::testing
