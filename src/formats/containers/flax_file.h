#pragma once

#include "base/files.h"
#include "base/stored_tensors.h"

namespace brume {

// The arrays of a tree that Flax serialised as MessagePack, named by their keys: "conv_in/kernel". An
// InputError names a damaged file.
[[nodiscard]] StoredTensors open_flax_file(const Path& file);

}  // namespace brume
