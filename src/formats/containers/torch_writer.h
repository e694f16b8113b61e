#pragma once

#include "base/files.h"
#include "base/stored_tensors.h"

namespace brume {

// Writes floats as torch.save writes a state_dict: atomically, and a tensor at a time.
void write_torch_archive(const Path& file, const StoredTensors& tensors);

}  // namespace brume
