#pragma once

#include "base/stored_tensors.h"

// Between diffusers' tensor names and those of single files. Both are relative to one network, without
// prefixes such as "model.diffusion_model.". A CLIP text encoder that is not OpenCLIP, and T5, need no table.
namespace brume::single_file {

enum class Network : std::uint8_t {
  Unet,            // LDM's names, for SD 1, 2 and XL
  Vae,             // LDM's names
  OpenClip,        // the text encoder of SD 2, and the second of SDXL
  Flux,            // Black Forest Labs' names
  WanTransformer,  // this and the rest under the names of Wan's makers
  WanVae,
  Umt5,
  ClipVision,
};

enum class Transform : std::uint8_t {
  None,
  Transposed,
  HalvesSwapped,  // along the first axis
  AsConvolution,  // [out, in] is stored as [out, in, 1, 1]
  AsBatch,        // [width] and [tokens, width] are stored as [1, 1, width] and [1, tokens, width]
};

// One tensor of a single file: diffusers tensors joined along the first axis, and then transformed.
struct Recipe {
  std::vector<std::string> pieces;
  Transform transform = Transform::None;
};

struct Translation {
  std::map<std::string, Recipe> recipes;  // by single-file name
  std::vector<std::string> strangers;     // the given names that are no part of such a network
};

// These take all the tensors of a network, because the numbering of its blocks depends on their count.
[[nodiscard]] Translation translate_diffusers_names(Network network, const TensorTypes& tensors);
[[nodiscard]] Translation translate_single_file_names(Network network, const TensorTypes& tensors);

}  // namespace brume::single_file
