#pragma once

#include "base/stored_tensors.h"
#include "storage/model_folder.h"

namespace brume {

// The tensors of one part of a diffusers model, such as its "unet" folder, from one file or several. Fetches
// the full-precision weights, or else the fp16 variant, and checks every header. An InputError names a
// missing or damaged file.
[[nodiscard]] StoredTensors open_weight_files(const ModelFolder& component);

}  // namespace brume
