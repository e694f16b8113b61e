#pragma once

#include "base/files.h"
#include "base/stored_tensors.h"

// The two forms of what torch.save writes. An InputError names a damaged file.
namespace brume {

// A zip file, since PyTorch 1.6. `nested` adds the tensors of the dictionaries in its dictionary.
[[nodiscard]] StoredTensors open_torch_archive(const Path& file, bool nested = false);

// Pickles, and then the storages.
[[nodiscard]] StoredTensors open_torch_stream(const Path& file);

}  // namespace brume
