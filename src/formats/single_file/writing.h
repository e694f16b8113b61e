#pragma once

#include "formats/stored_model.h"

namespace brume::single_file {

// Writes a safetensors file atomically, a tensor at a time, with the model's configurations as metadata.
// Flux's holds the transformer alone.
void write_model(const StoredModel& model, const Path& file);

}  // namespace brume::single_file
