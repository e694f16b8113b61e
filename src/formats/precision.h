#pragma once

#include "formats/stored_model.h"

namespace brume {

// Floats as `dtype`, and anything else as it is. An InputError names `what` if float16 cannot hold a value.
[[nodiscard]] Array in_precision(const Array& array, DType dtype, std::string_view what);

// The part with each of its tensors so converted as it is read, to the type that `choose` gives for its name.
[[nodiscard]] StoredPart in_precision(const StoredPart& part,
                                      const std::function<DType(const std::string&)>& choose);

}  // namespace brume
