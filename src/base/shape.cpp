#include "base/shape.h"

#include <algorithm>
#include <format>
#include <functional>
#include <numeric>

namespace brume {

Index element_count(const Shape& shape) { return std::ranges::fold_left(shape, Index{1}, std::multiplies{}); }

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), Index{1}, std::multiplies{});
  return strides;
}

Shape permuted(const Shape& shape, const Axes& order) {
  Shape result;
  for (const int axis : order) result.push_back(shape.at(axis));
  return result;
}

Axes axis_range(int first, int end) {
  Axes axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (int position = 0; const int axis : order) result.at(axis) = position++;
  return result;
}

std::string to_string(const Shape& shape) { return std::format("{}", shape); }

std::string to_string(const TensorType& type) {
  return std::string(name_of(type.dtype)) + to_string(type.shape);
}

}  // namespace brume
