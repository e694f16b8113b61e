#include "engine/native/view.h"

namespace brume::native {

View View::dense(int slot, const TensorType& type) {
  return {.slot = slot, .dtype = type.dtype, .shape = type.shape, .strides = row_major_strides(type.shape)};
}

bool View::is_dense() const {
  const Shape expected = row_major_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1 && strides[axis] != expected[axis]) return false;
  return true;
}

// From the last axis up, each new one takes its share of a run of evenly spaced elements.
std::optional<View> View::reshaped(const Shape& to) const {
  View result{.slot = slot, .dtype = dtype, .shape = to, .strides = to, .offset = offset};
  Index unused = std::ssize(shape);
  Index run = 1;
  Index stride = 1;
  for (Index axis = std::ssize(to) - 1; axis >= 0; --axis) {
    while (run % to[axis] != 0) {
      if (shape[--unused] == 1) continue;
      if (run == 1) stride = strides[unused];
      if (strides[unused] != stride * run) return std::nullopt;
      run *= shape[unused];
    }
    result.strides[axis] = stride;
    stride *= to[axis];
    run /= to[axis];
  }
  return result;
}

View View::broadcast(const Shape& to) const {
  View result = *this;
  result.shape = to;
  for (std::size_t axis = 0; axis < to.size(); ++axis)
    if (shape[axis] != to[axis]) result.strides[axis] = 0;
  return result;
}

View View::transposed(const Axes& order) const {
  return {slot, dtype, permuted(shape, order), permuted(strides, order), offset};
}

View View::sliced(int axis, Index begin, Index count) const {
  View result = *this;
  result.shape[axis] = count;
  result.offset += begin * strides[axis];
  return result;
}

}  // namespace brume::native
