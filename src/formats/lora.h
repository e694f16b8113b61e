#pragma once

#include "formats/stored_model.h"

namespace brume {

// Adds scale * up * down to one layer's weight.
struct LoraLayer {
  Array down;        // [rank, in], or [rank, in, height, width] for a convolution
  Array up;          // [out, rank], or [out, rank, 1, 1]
  double scale = 1;  // alpha / rank
};

// By part ("unet") and then by layer, which is its weight's diffusers name without ".weight".
using Lora = std::map<std::string, std::map<std::string, LoraLayer>>;

// The shape of each tensor of each part, as in diffusers' files.
using ModelShapes = std::map<std::string, TensorTypes>;

enum class LoraLayout : std::uint8_t {
  Peft,        // diffusers' names
  Kohya,       // that of sd-scripts
  Everywhere,  // one file that diffusers and ComfyUI both load at the right strength
};

// Whether it holds no model, and a LoRA file under one of the usual names.
[[nodiscard]] bool is_lora_folder(const ModelFolder& folder);

// A file, a folder or repository with one LoRA file, or OWNER/REPOSITORY/FILE on the Hub.
[[nodiscard]] StoredTensors open_lora_file(const std::string& name, const HubAccess& access = {});

// Reads any layout. An InputError lists the tensors that fit no layer of the model.
[[nodiscard]] Lora read_lora(const StoredTensors& stored, const ModelShapes& model);

// Kohya needs the `model`: its files for SDXL, Flux and Wan depend on the layers that the LoRA leaves alone
// too.
void write_lora(const Path& file, const Lora& lora, LoraLayout layout, std::optional<DType> dtype = {},
                const ModelShapes& model = {});

// The model with `strength` times the LoRA added to its weights as they are read.
[[nodiscard]] StoredModel merged(StoredModel model, const Lora& lora, double strength = 1);

}  // namespace brume
