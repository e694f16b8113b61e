#pragma once

#include "base/stored_tensors.h"

namespace brume::single_file {

// The networks of a file, by part ("unet"), as StoredPart::tensors promises them. An InputError lists the
// tensors that belong to none and are not known to be harmless, or says that the file is something else.
[[nodiscard]] std::map<std::string, StoredTensors> networks_in(const StoredTensors& file);

// One of them. An InputError says that the file lacks it.
[[nodiscard]] StoredTensors network_in(const StoredTensors& file, const std::string& part);

// Whether a transformer or a VAE, under diffusers' names, is Wan's.
[[nodiscard]] bool is_of_wan(const TensorTypes& network);

// Whether the names are those of a LoRA or one of its kin.
[[nodiscard]] bool is_adapter(const TensorTypes& tensors);

// "\n  a\n  b", cut short when there are many.
[[nodiscard]] std::string listed(const std::vector<std::string>& names);

}  // namespace brume::single_file
