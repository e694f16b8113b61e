#include "formats/lora/layouts.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "formats/lora/factors.h"
#include "formats/lora/names.h"
#include "formats/lora/peft_config.h"

namespace brume::lora {
namespace {

// diffusers recognises kohya's names for CLIP's attention only by an out_proj among them.
void add_output_projection(Layers& layers) {
  const auto find = [&](std::string_view text) {
    return std::ranges::find_if(layers, [&](const auto& entry) { return entry.first.contains(text); });
  };
  const auto attention = find(".self_attn.");
  if (attention == layers.end() || find(".out_proj") != layers.end()) return;
  const auto& [name, layer] = *attention;
  layers[name.substr(0, name.rfind('.')) + ".out_proj"] = unchanging_like(layer);
}

// diffusers applies one alpha to all the attention layers of a UNet, whatever the file gives each.
void share_alpha(Layers& layers) {
  const LoraLayer& first = layers.begin()->second;
  const double alpha = first.scale == 0 ? 1 : alpha_of(first);
  for (auto& [name, layer] : layers) layer = with_scale(layer, alpha / static_cast<double>(rank_of(layer)));
}

void add_kohya(Arrays& tensors, const std::string& prefix, const std::string& name, const LoraLayer& layer) {
  const std::string stem = prefix + flattened(name);
  tensors[stem + ".lora_down.weight"] = layer.down;
  tensors[stem + ".lora_up.weight"] = layer.up;
  tensors[stem + ".alpha"] = Array::scalar(static_cast<float>(alpha_of(layer)));
}

// Writes the layers that `shapes` has under their names in single files, and returns the others.
Layers add_by_single_file_names(Arrays& tensors, const std::string& part, Layers& layers,
                                const TensorTypes& shapes) {
  Layers others = layers;
  for (const auto& [name, target] : single_file_targets(part, shapes)) {
    std::vector<LoraLayer*> pieces;
    std::vector<Index> rows;
    for (const std::string& piece : target.layers) {
      pieces.push_back(others.erase(piece) > 0 ? &layers.at(piece) : nullptr);
      rows.push_back(shapes.at(piece + ".weight").shape.front());
    }
    if (std::ranges::count(pieces, nullptr) == std::ssize(pieces)) continue;
    const std::vector<const LoraLayer*> given(std::from_range, pieces);
    LoraLayer layer = pieces.size() == 1 ? *pieces.front() : fused(given, rows);
    if (name.starts_with("final_layer.")) layer = with_scale(layer, 1);  // diffusers drops these alphas
    for (LoraLayer* piece : pieces)
      if (piece) *piece = with_scale(*piece, layer.scale);
    add_kohya(tensors, "lora_unet_", name, target.halves_swapped ? with_halves_swapped(layer) : layer);
  }
  return others;
}

std::string kohya_prefix(const std::string& part, const Layers& layers, bool has_two_encoders) {
  if (is_denoiser(part)) return "lora_unet_";
  if (part == "text_encoder") return has_two_encoders ? "lora_te1_" : "lora_te_";
  return is_t5(layers) ? "lora_te3_" : "lora_te2_";
}

}  // namespace

bool is_t5(const Layers& layers) { return layers.begin()->first.starts_with("encoder.block."); }

void add_peft(Arrays& tensors, const std::string& prefix, const Layers& layers) {
  for (const auto& [name, layer] : layers) {
    tensors[std::format("{}.{}.lora_A.weight", prefix, name)] = layer.down;
    tensors[std::format("{}.{}.lora_B.weight", prefix, name)] = layer.up;
  }
}

Contents peft(const Lora& lora) {
  Contents file{.lora = lora, .metadata = {{kPeftConfigKey, peft_config_text(lora)}}};
  for (const auto& [part, layers] : lora) add_peft(file.tensors, part, layers);
  return file;
}

Contents kohya(const Lora& lora, const TensorTypes& single_file, bool has_two_encoders) {
  Contents file{lora};
  for (auto& [part, layers] : file.lora) {
    add_output_projection(layers);
    if (part == "unet") share_alpha(layers);
    const std::string prefix = kohya_prefix(part, layers, has_two_encoders);
    for (const auto& [name, layer] :
         is_denoiser(part) ? add_by_single_file_names(file.tensors, part, layers, single_file) : layers)
      add_kohya(file.tensors, prefix, name, layer);
  }
  return file;
}

}  // namespace brume::lora
