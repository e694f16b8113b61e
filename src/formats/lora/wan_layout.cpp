#include "formats/lora/wan_layout.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "formats/lora/factors.h"
#include "formats/lora/names.h"
#include "formats/single_file/contents.h"
#include "formats/single_file/names.h"

namespace brume::lora {
namespace {

bool is_in_block(const std::string& layer) { return layer.starts_with("blocks."); }

bool sees_image(const std::string& layer) { return layer.contains(".add_"); }

// The name that Wan's makers have for a layer of the transformer.
std::string wan_name_of(const std::string& layer) {
  const auto recipes =
      single_file::translate_diffusers_names(single_file::Network::WanTransformer, {{layer + ".weight", {}}})
          .recipes;
  if (recipes.empty()) fail("Wan's transformer has no layer {}.", layer);
  const std::string& weight = recipes.begin()->first;
  return weight.substr(0, weight.rfind('.'));
}

// diffusers takes the keys of the image's tokens only with their values, and the other way round. This adds
// the one that is missing, with no change.
void pair_image_layers(Layers& layers) {
  for (const auto& [name, layer] : Layers(layers)) {
    if (!sees_image(name)) continue;
    for (const auto* partner : {".add_k_proj", ".add_v_proj"})
      layers.emplace(name.substr(0, name.rfind('.')) + partner, unchanging_like(layer));
  }
}

// Under kohya's names diffusers insists on every layer of every block. This adds those that are missing.
void fill_blocks(Layers& layers, const TensorTypes& transformer) {
  const bool with_image = std::ranges::any_of(std::views::keys(layers), sees_image);
  const DType dtype = layers.begin()->second.down.dtype();
  const Index rank = rank_of(layers.begin()->second);
  for (const auto& [name, weight] : transformer) {
    if (!is_in_block(name) || weight.shape.size() != 2 || (sees_image(name) && !with_image)) continue;
    const std::string layer = name.substr(0, name.rfind('.'));
    if (!layers.contains(layer))
      layers[layer] = {Array(dtype, {rank, weight.shape[1]}), Array(dtype, {weight.shape[0], rank})};
  }
}

// Warns of layers for which diffusers refuses a file that has the makers' names, or kohya's.
void warn_of_refused_layers(const Lora& lora, LoraLayout layout) {
  const auto warn = [](const std::string& what) {
    log::warn(
        "Under these names, diffusers refuses a LoRA of Wan that {}. ComfyUI loads it. For diffusers, write "
        "it with `brume export --format peft`.",
        what);
  };
  const auto names = std::views::keys(lora.at("transformer"));
  const auto refused = std::ranges::find_if(names, [&](const std::string& layer) {
    return layout == LoraLayout::Kohya ? !is_in_block(layer) : layer == "patch_embedding";
  });
  if (refused != names.end()) {
    warn("changes " + *refused);
  } else if (std::ranges::none_of(names, is_in_block)) {
    warn("changes no block");
  } else if (lora.contains("text_encoder")) {
    warn("changes the text encoder");
  }
}

// ComfyUI knows Wan's layers only by their makers' names. diffusers reads alphas beside those in the blocks
// alone, so the strength is folded into the weights.
Contents wan_for_everywhere(const Lora& lora) {
  Contents file{lora};
  for (auto& [part, layers] : file.lora) {
    Layers renamed;
    for (auto& [name, layer] : layers)
      renamed[is_denoiser(part) ? wan_name_of(name) : name] = layer = with_scale(layer, 1);
    add_peft(file.tensors, is_denoiser(part) ? "diffusion_model" : "text_encoders.umt5xxl.transformer",
             renamed);
  }
  return file;
}

}  // namespace

bool is_for_wan(const Lora& lora, const ModelShapes& model) {
  // Flux has a layer of that last name too, but choosing it chooses others in Flux's blocks.
  const auto is_layer_of_wan = [](const std::string& layer) {
    return is_in_block(layer) || layer.starts_with("condition_embedder.") || layer == "patch_embedding" ||
           layer == "proj_out";
  };
  return lora.contains("transformer") &&
         std::ranges::all_of(std::views::keys(lora.at("transformer")), is_layer_of_wan) &&
         (model.empty() || single_file::is_of_wan(model.at("transformer")));
}

Contents laid_out_for_wan(Lora lora, LoraLayout layout, const ModelShapes& model) {
  Layers& layers = lora.at("transformer");
  pair_image_layers(layers);
  if (layout == LoraLayout::Peft) return peft(lora);
  if (layout == LoraLayout::Kohya) fill_blocks(layers, model.at("transformer"));
  warn_of_refused_layers(lora, layout);
  return layout == LoraLayout::Kohya ? kohya(lora, model.at("transformer"), /*has_two_encoders=*/false)
                                     : wan_for_everywhere(lora);
}

}  // namespace brume::lora
