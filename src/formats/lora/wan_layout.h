#pragma once

#include "formats/lora/layouts.h"

// What diffusers and ComfyUI ask of a LoRA for Wan's transformer.
namespace brume::lora {

// As far as its own layers show, if `model` is empty.
[[nodiscard]] bool is_for_wan(const Lora& lora, const ModelShapes& model);

[[nodiscard]] Contents laid_out_for_wan(Lora lora, LoraLayout layout, const ModelShapes& model);

}  // namespace brume::lora
