#pragma once

#include "formats/stored_model.h"

// Wan 2.1 in its makers' own layout, that of Wan-AI/Wan2.1-T2V-1.3B.
namespace brume::wan_folder {

[[nodiscard]] bool is_one(const ModelFolder& folder);

// Fetches no weights. So the sizes that config.json leaves out come from the tensors only if the folder is on
// disk, and are otherwise the published ones.
[[nodiscard]] StoredModel read(const ModelFolder& folder);

// Into an empty folder, a tensor at a time.
void write(const StoredModel& model, const Path& folder);

}  // namespace brume::wan_folder
