#pragma once

#include "base/stored_tensors.h"

namespace brume {

// Whether a tensor only says how others are quantised.
[[nodiscard]] bool describes_quantisation(std::string_view name);

// Scaled float8 weights multiplied out, in float32, without the tensors that describe them. An InputError
// names any other quantisation.
[[nodiscard]] StoredTensors dequantised(StoredTensors stored);

// Throws that InputError.
[[noreturn]] void refuse_quantisation(std::string_view where, std::string_view kind);

}  // namespace brume
