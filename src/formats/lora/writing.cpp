#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/safetensors.h"
#include "formats/lora.h"
#include "formats/lora/factors.h"
#include "formats/lora/names.h"
#include "formats/lora/peft_config.h"
#include "formats/lora/trained_scales.h"
#include "formats/lora/wan_layers.h"
#include "formats/precision.h"
#include "formats/single_file/contents.h"

namespace brume {
namespace lora {
namespace {

struct Contents {
  Lora lora;  // under the scales that the file has
  Arrays tensors;
  Metadata metadata;
};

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

// ComfyUI reads PEFT's names for Flux, but not its settings. Without those, both programs take the scale
// as 1.
Contents peft_without_scales(const Lora& lora) {
  Contents file{lora};
  for (auto& [part, layers] : file.lora) {
    for (auto& [name, layer] : layers) layer = with_scale(layer, 1);
    add_peft(file.tensors, is_t5(layers) ? "text_encoders.t5xxl.transformer" : part, layers);
  }
  return file;
}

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
  const double alpha = first.scale == 0 ? 1 : first.scale * static_cast<double>(rank_of(first));
  for (auto& [name, layer] : layers) layer = with_scale(layer, alpha / static_cast<double>(rank_of(layer)));
}

void add_kohya(Arrays& tensors, const std::string& prefix, const std::string& name, const LoraLayer& layer) {
  const std::string stem = prefix + flattened(name);
  tensors[stem + ".lora_down.weight"] = layer.down;
  tensors[stem + ".lora_up.weight"] = layer.up;
  tensors[stem + ".alpha"] =
      Array::scalar(static_cast<float>(layer.scale * static_cast<double>(rank_of(layer))));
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

// `single_file` has the denoiser's weights that are to go by their names in single files.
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

void warn_of_layers_outside_blocks(const Layers& flux) {
  const auto outside = std::ranges::find_if(
      flux, [](const auto& entry) { return !entry.first.contains("transformer_blocks."); });
  if (outside == flux.end()) return;
  log::warn(
      "Under kohya's names, diffusers skips Flux's layers outside its blocks, such as {}. It loads them all "
      "from --format peft.",
      outside->first);
}

// sd-scripts has diffusers' names for SD 1 and 2, and those of single files for the models after them.
Contents as_sd_scripts(const Lora& lora, const ModelShapes& model) {
  if (lora.contains("transformer")) warn_of_layers_outside_blocks(lora.at("transformer"));
  const TensorTypes& denoiser = model.at(model.contains("transformer") ? "transformer" : "unet");
  const bool is_later = model.contains("transformer") || denoiser.contains("add_embedding.linear_1.weight");
  return kohya(lora, is_later ? denoiser : TensorTypes{}, is_later);
}

Contents for_everywhere(const Lora& lora) {
  if (lora.contains("transformer")) return peft_without_scales(lora);
  TensorTypes single_file;  // diffusers garbles its own name for these when it is flattened
  for (const auto* name : {"add_embedding.linear_1.weight", "add_embedding.linear_2.weight"})
    single_file[name] = {.shape = {1, 1}};
  return kohya(lora, single_file, lora.contains("text_encoder_2"));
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

Contents laid_out_for_wan(Lora lora, LoraLayout layout, const ModelShapes& model) {
  Layers& layers = lora.at("transformer");
  pair_image_layers(layers);
  if (layout == LoraLayout::Peft) return peft(lora);
  if (layout == LoraLayout::Kohya) fill_blocks(layers, model.at("transformer"));
  warn_of_refused_layers(lora, layout);
  return layout == LoraLayout::Kohya ? kohya(lora, model.at("transformer"), /*has_two_encoders=*/false)
                                     : wan_for_everywhere(lora);
}

Contents laid_out(Lora lora, LoraLayout layout, const ModelShapes& model) {
  if (layout == LoraLayout::Kohya && model.empty())
    fail("A LoRA cannot be written under kohya's names without its model.");
  std::erase_if(lora, [](const auto& part) { return part.second.empty(); });
  if (is_for_wan(lora) && (model.empty() || single_file::is_of_wan(model.at("transformer"))))
    return laid_out_for_wan(std::move(lora), layout, model);
  if (layout == LoraLayout::Peft) return peft(lora);
  return layout == LoraLayout::Kohya ? as_sd_scripts(lora, model) : for_everywhere(lora);
}

}  // namespace
}  // namespace lora

void write_lora(const Path& file, const Lora& lora, LoraLayout layout, std::optional<DType> dtype,
                const ModelShapes& model) {
  auto [written, tensors, metadata] = lora::laid_out(lora, layout, model);
  if (dtype)
    for (auto& [name, tensor] : tensors)
      if (!name.ends_with(".alpha")) tensor = in_precision(tensor, *dtype, "Tensor " + name);
  metadata.merge(lora::record_trained_scales(lora, written));
  metadata["format"] = "pt";
  write_safetensors(file, tensors, metadata);
}

}  // namespace brume
