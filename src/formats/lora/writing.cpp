#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/safetensors.h"
#include "formats/lora.h"
#include "formats/lora/factors.h"
#include "formats/lora/layouts.h"
#include "formats/lora/trained_scales.h"
#include "formats/lora/wan_layout.h"
#include "formats/precision.h"

namespace brume {
namespace lora {
namespace {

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

Contents laid_out(Lora lora, LoraLayout layout, const ModelShapes& model) {
  if (layout == LoraLayout::Kohya && model.empty())
    fail("A LoRA cannot be written under kohya's names without its model.");
  std::erase_if(lora, [](const auto& part) { return part.second.empty(); });
  if (is_for_wan(lora, model)) return laid_out_for_wan(std::move(lora), layout, model);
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
