#pragma once

#include <array>
#include <string_view>

#include "base/shape.h"

// A folder as Wan's makers publish it: the transformer at the top with its config.json, and beside it a
// PyTorch file for each other network.
namespace brume::wan_folder {

inline constexpr auto kConfig = "config.json";
inline constexpr auto kTokenizer = "google/umt5-xxl";
inline constexpr Index kImageWidth = 1280;  // of the only CLIP that the makers' program loads

// The key of config.json under which Brume keeps what a single file has as metadata.
inline constexpr auto kMetadataKey = "_brume";

struct PartFile {
  const char* part;
  const char* file;
};
inline constexpr auto kPartFiles = std::to_array<PartFile>({
    {"vae", "Wan2.1_VAE.pth"},
    {"text_encoder", "models_t5_umt5-xxl-enc-bf16.pth"},
    {"image_encoder", "models_clip_open-clip-xlm-roberta-large-vit-huge-14.pth"},
});

// The sizes that config.json shares with diffusers' configuration, and the defaults of each.
struct Size {
  std::string_view key;
  Index usual;
  std::string_view diffusers_key;
  Index diffusers_usual;
};
inline constexpr auto kSizes = std::to_array<Size>({
    {"in_dim", 16, "in_channels", 16},
    {"out_dim", 16, "out_channels", 16},
    {"ffn_dim", 8192, "ffn_dim", 13824},
    {"freq_dim", 256, "freq_dim", 256},
    {"num_heads", 16, "num_attention_heads", 40},
    {"num_layers", 32, "num_layers", 40},
});

}  // namespace brume::wan_folder
