#pragma once

#include "base/stored_tensors.h"
#include "formats/orbax/ocdbt.h"

namespace brume::orbax {

// The weights of one of MaxDiffusion's items, such as STEP/unet_state, without the optimiser's state. They
// have PyTorch's axes, and the names that diffusers or transformers give them.
[[nodiscard]] StoredTensors open_weights(const std::shared_ptr<const Database>& item);

}  // namespace brume::orbax
