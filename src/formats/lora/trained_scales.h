#pragma once

#include "formats/lora.h"

// Brume's own metadata: the scales that layers had before a layout made them take others.
namespace brume::lora {

// The metadata of a file that holds `written`, which has the weight change of `trained`.
[[nodiscard]] Metadata record_trained_scales(const Lora& trained, const Lora& written);

// Gives the layers that were read from `stored` their recorded scales, and drops those that only fill a gap.
void restore_trained_scales(Lora& lora, const StoredTensors& stored);

}  // namespace brume::lora
