#pragma once

#include "base/files.h"
#include "base/stored_tensors.h"

// The two forms of what torch.save writes. An InputError names a damaged file.
namespace brume {

[[nodiscard]] StoredTensors open_torch_archive(const Path& file,
                                               bool nested = false);  // a zip file, since PyTorch 1.6
[[nodiscard]] StoredTensors open_torch_stream(const Path& file);      // pickles, and then the storages

}  // namespace brume
