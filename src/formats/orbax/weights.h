#pragma once

#include "base/stored_tensors.h"
#include "storage/storage.h"

namespace brume::orbax {

// The weights of one of MaxDiffusion's items, such as STEP/unet_state, without the optimiser's state. They
// have PyTorch's axes, and the names that diffusers or transformers give them.
[[nodiscard]] StoredTensors open_weights(const Storage& storage, const Path& item);

}  // namespace brume::orbax
