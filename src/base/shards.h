#pragma once

#include "base/array.h"

// Parts of a row-major array.
namespace brume {

[[nodiscard]] Shape byte_strides(const TensorType& type);
[[nodiscard]] Index offset_of(const Shape& place, const Shape& strides);

void paste(const Array& shard, const Array& whole, const Shape& origin);  // which has at least one axis

}  // namespace brume
