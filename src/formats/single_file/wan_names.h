#pragma once

#include "formats/single_file/rules.h"

// The names that Wan's makers give its networks' tensors.
namespace brume::single_file {

[[nodiscard]] Rules wan_transformer_rules();
[[nodiscard]] Rules wan_vae_rules(const Given& given);
[[nodiscard]] Rules umt5_rules();
[[nodiscard]] Rules clip_vision_rules();

}  // namespace brume::single_file
