#pragma once

#include "formats/lora.h"

// The two ways in which files name and scale a LoRA's factors, for any model. No part may be empty.
namespace brume::lora {

using Layers = Lora::mapped_type;

struct Contents {
  Lora lora;  // under the scales that the file has
  Arrays tensors;
  Metadata metadata;
};

[[nodiscard]] bool is_t5(const Layers& layers);

// The factors alone, without their scales.
void add_peft(Arrays& tensors, const std::string& prefix, const Layers& layers);

[[nodiscard]] Contents peft(const Lora& lora);

// `single_file` has the denoiser's weights that are to go by their names in single files.
[[nodiscard]] Contents kohya(const Lora& lora, const TensorTypes& single_file, bool has_two_encoders);

}  // namespace brume::lora
