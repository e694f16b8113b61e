#pragma once

#include <algorithm>
#include <valarray>

#include "base/array.h"

namespace brume {

// An array's elements in float64, for the arithmetic that runs on the host between programs.
using Values = std::valarray<double>;

[[nodiscard]] inline Values to_values(const Array& array) {
  const Array wide = array.to(DType::F64);
  return {wide.values<double>().data(), wide.values<double>().size()};
}

[[nodiscard]] inline Array to_array(const Values& values, const Shape& shape) {
  Array array(DType::F32, shape);
  std::ranges::transform(values, array.values<float>().begin(),
                         [](double value) { return static_cast<float>(value); });
  return array;
}

}  // namespace brume
