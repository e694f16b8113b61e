#pragma once

#include "formats/stored_model.h"

namespace brume::single_file {

// Writes a safetensors file atomically, a tensor at a time, with the model's configurations as metadata.
// Flux's holds the transformer alone.
void write_model(const StoredModel& model, const Path& file);

// Whether that file holds the part.
[[nodiscard]] bool is_written(std::string_view part, const StoredModel& model);

}  // namespace brume::single_file
