#pragma once

#include "base/model_config.h"
#include "base/stored_tensors.h"

namespace brume::single_file {

// The configuration of a similar network, with every size that the tensors' shapes determine taken from them.
// An InputError names a tensor that is missing or misshapen.
[[nodiscard]] ModelConfig with_sizes_of(const StoredTensors& tensors, const std::string& part,
                                        const ModelConfig& similar);

}  // namespace brume::single_file
