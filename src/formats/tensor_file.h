#pragma once

#include "base/files.h"
#include "base/stored_tensors.h"

namespace brume {

// The tensors of a weight file, whose format is told from its contents. An InputError names a damaged file.
[[nodiscard]] StoredTensors open_tensor_file(const Path& file);

}  // namespace brume
