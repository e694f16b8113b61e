#pragma once

#include "base/stored_tensors.h"
#include "storage/model_folder.h"

namespace brume {

// The tensors of one part of a diffusers model, such as its "unet" folder, from one file or several. Fetches
// one form of them, preferring safetensors to .bin to Flax, and within each the full precision to the fp16
// variant. Checks every header. An InputError names a missing or damaged file.
[[nodiscard]] StoredTensors open_weight_files(const ModelFolder& component, bool prefers_flax = false);

// One file of a model, or only its header while a DownloadPlan holds the rest back.
[[nodiscard]] StoredTensors open_weight_file(const ModelFolder& folder, const std::string& name);

[[nodiscard]] bool has_weight_files(const ModelFolder& component);

// Calls `open` when the tensors are first needed. All copies keep its result.
[[nodiscard]] std::function<StoredTensors()> opened_once(std::function<StoredTensors()> open);

}  // namespace brume
