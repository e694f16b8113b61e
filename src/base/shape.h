#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace brume {

using Index = std::int64_t;
using Shape = std::vector<Index>;
using Axes = std::vector<int>;

[[nodiscard]] Index element_count(const Shape& shape);
[[nodiscard]] Shape row_major_strides(const Shape& shape);
[[nodiscard]] Shape permuted(const Shape& shape, const Axes& order);  // result[i] = shape[order[i]]
[[nodiscard]] Axes axis_range(int first, int end);
[[nodiscard]] Axes inverse(const Axes& order);
[[nodiscard]] std::string to_string(const Shape& shape);  // "[2, 77, 768]"

[[nodiscard]] constexpr Index ceil_div(Index count, Index unit) { return (count + unit - 1) / unit; }
[[nodiscard]] constexpr Index round_up(Index count, Index unit) { return ceil_div(count, unit) * unit; }

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  [[nodiscard]] Index size() const { return element_count(shape); }
  [[nodiscard]] Index bytes() const { return size() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

[[nodiscard]] std::string to_string(const TensorType& type);  // "float32[2, 77, 768]"

}  // namespace brume
