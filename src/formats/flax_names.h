#pragma once

#include "base/stored_tensors.h"

// From the Flax models of diffusers and transformers to the PyTorch ones: the UNet, ControlNet, VAE, CLIP and
// T5.
namespace brume {

// "down_blocks_0/resnets_1/conv1/kernel" is "down_blocks.0.resnets.1.conv1.weight".
[[nodiscard]] std::string name_from_flax(std::string_view name);

// Renamed, and with the kernels' axes in PyTorch's order.
[[nodiscard]] StoredTensors tensors_from_flax(const StoredTensors& stored);

}  // namespace brume
