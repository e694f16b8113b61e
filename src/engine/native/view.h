#pragma once

#include <optional>

#include "base/shape.h"

namespace brume::native {

// Where a tensor's elements lie in one slot of a plan. Offset and strides count elements.
struct View {
  int slot = -1;
  DType dtype = DType::F32;
  Shape shape;
  Shape strides;  // 0 along a repeated axis
  Index offset = 0;

  [[nodiscard]] static View dense(int slot, const TensorType& type);

  [[nodiscard]] TensorType type() const { return {dtype, shape}; }
  [[nodiscard]] bool is_dense() const;  // row-major, without gaps

  // The same elements, as the graph's operations of these names arrange them.
  [[nodiscard]] std::optional<View> reshaped(const Shape& to) const;  // nothing if strides cannot say it
  [[nodiscard]] View broadcast(const Shape& to) const;
  [[nodiscard]] View transposed(const Axes& order) const;
  [[nodiscard]] View sliced(int axis, Index begin, Index count) const;

  bool operator==(const View&) const = default;
};

}  // namespace brume::native
