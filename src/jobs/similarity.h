#pragma once

#include "base/array.h"

namespace brume {

// The mean structural similarity (Wang et al., 2004) of two float32 [..., height, width, channels] in [-1,
// 1], over squares of seven pixels as in scikit-image. Equal ones have 1.
[[nodiscard]] double structural_similarity(const Array& first, const Array& second);

}  // namespace brume
