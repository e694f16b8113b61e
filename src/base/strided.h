#pragma once

#include "base/array.h"

namespace brume {

// Fills `to` in row-major order from the elements of `from` that lie `strides` apart along each of its axes.
void copy_strided(const Array& from, const Shape& strides, const Array& to);

}  // namespace brume
