#pragma once

#include "formats/stored_model.h"

namespace brume::single_file {

// Writes a safetensors file atomically, a tensor at a time, with the model's configurations as metadata.
// Flux's and Wan's hold the transformer alone.
void write_model(const StoredModel& model, const Path& file);

// One part of a model of Wan, as the file that its makers keep it in.
[[nodiscard]] StoredTensors under_wan_names(const StoredModel& model, std::string_view part);

// Whether that file holds the part.
[[nodiscard]] bool is_written(std::string_view part, const StoredModel& model);

}  // namespace brume::single_file
