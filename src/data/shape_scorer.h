#pragma once

#include <string>

#include "base/array.h"

namespace brume {

// The one of shape_captions() that pixels [height, width, 3] show, or nothing if they show none clearly.
[[nodiscard]] std::string describe_shape_picture(const Array& pixels);

}  // namespace brume
