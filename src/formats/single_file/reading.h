#pragma once

#include "formats/model_source.h"

namespace brume::single_file {

// As open_model and open_part, for a file that is open.
[[nodiscard]] StoredModel read_model(const StoredTensors& file, const ModelSource& source);
[[nodiscard]] StoredPart read_part(const StoredTensors& file, const StoredModel& model,
                                   const std::string& which);

// The model that completes these networks, which are by part and under diffusers' names.
[[nodiscard]] StoredModel base_for(const std::map<std::string, StoredTensors>& networks,
                                   const ModelSource& source);

}  // namespace brume::single_file
