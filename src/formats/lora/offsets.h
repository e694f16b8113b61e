#pragma once

#include "formats/lora.h"

// The LoRAs that distil Wan also add to whole tensors of its transformer: biases, norms and tables.
namespace brume::lora {

// Removes those from the file, and gives them by the part and the tensor that each adds to. What fits none
// stays, to be refused.
[[nodiscard]] std::map<std::string, Arrays> take_offsets(StoredTensors& file, const ModelShapes& model);

// The tensors with `strength` times the offsets added as they are read.
[[nodiscard]] std::function<StoredTensors()> with_offsets(std::function<StoredTensors()> tensors,
                                                          Arrays offsets, double strength);

}  // namespace brume::lora
