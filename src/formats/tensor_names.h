#pragma once

#include <optional>

#include "base/model_config.h"
#include "base/stored_tensors.h"

namespace brume {

// A stored tensor's new name, or nothing to leave it out.
using Renaming = std::function<std::optional<std::string>(const std::string&)>;

// An InputError refuses two tensors that get one name.
[[nodiscard]] StoredTensors renamed(const StoredTensors& stored, const Renaming& rename);

// The tensors of the network that `config` describes, as StoredPart::tensors promises them.
[[nodiscard]] StoredTensors with_current_names(const StoredTensors& stored, const ModelConfig& config);

}  // namespace brume
