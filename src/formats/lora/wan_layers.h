#pragma once

#include "formats/lora.h"

// What diffusers' loader asks of a LoRA for Wan's transformer.
namespace brume::lora {

using Layers = Lora::mapped_type;

// Whether the LoRA is for Wan, as far as its own layers show.
[[nodiscard]] bool is_for_wan(const Lora& lora);

// The name that Wan's makers have for a layer of the transformer.
[[nodiscard]] std::string wan_name_of(const std::string& layer);

// diffusers takes the keys of the image's tokens only with their values, and the other way round. This adds
// the one that is missing, with no change.
void pair_image_layers(Layers& layers);

// Under kohya's names it insists on every layer of every block. This adds those that are missing.
void fill_blocks(Layers& layers, const TensorTypes& transformer);

// Warns of layers for which it refuses a file that has the makers' names, or kohya's.
void warn_of_refused_layers(const Lora& lora, LoraLayout layout);

}  // namespace brume::lora
