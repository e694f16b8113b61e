#include "formats/lora/wan_layers.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "formats/lora/factors.h"
#include "formats/single_file/names.h"

namespace brume::lora {
namespace {

bool is_in_block(const std::string& layer) { return layer.starts_with("blocks."); }

bool sees_image(const std::string& layer) { return layer.contains(".add_"); }

}  // namespace

bool is_for_wan(const Lora& lora) {
  // Flux has a layer of that last name too, but choosing it chooses others in Flux's blocks.
  return lora.contains("transformer") &&
         std::ranges::all_of(std::views::keys(lora.at("transformer")), [](const std::string& layer) {
           return is_in_block(layer) || layer.starts_with("condition_embedder.") ||
                  layer == "patch_embedding" || layer == "proj_out";
         });
}

std::string wan_name_of(const std::string& layer) {
  const auto recipes =
      single_file::translate_diffusers_names(single_file::Network::WanTransformer, {{layer + ".weight", {}}})
          .recipes;
  if (recipes.empty()) fail("Wan's transformer has no layer {}.", layer);
  const std::string& weight = recipes.begin()->first;
  return weight.substr(0, weight.rfind('.'));
}

void pair_image_layers(Layers& layers) {
  for (const auto& [name, layer] : Layers(layers)) {
    if (!sees_image(name)) continue;
    for (const auto* partner : {".add_k_proj", ".add_v_proj"})
      layers.emplace(name.substr(0, name.rfind('.')) + partner, unchanging_like(layer));
  }
}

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

}  // namespace brume::lora
