#include "graph/rounding.h"

#include "graph/ops.h"

namespace brume {
namespace {

// Each element's place in row-major order, built by axes so that every device can make its own part.
Tensor element_numbers(Graph& graph, const Shape& shape) {
  Tensor numbers = graph.fill(0, {DType::I32, shape});
  const Shape strides = row_major_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Shape alone(shape.size(), 1);
    alone[axis] = shape[axis];
    numbers = numbers + graph.iota(shape[axis]).reshape(alone) * static_cast<double>(strides[axis]);
  }
  return bitcast(numbers, DType::U32);
}

}  // namespace

Tensor hash(Tensor x) {
  x = (x ^ (x >> 16)) * op::kHashFirst;
  x = (x ^ (x >> 15)) * op::kHashSecond;
  return x ^ (x >> 16);
}

Tensor random_bits(const Shape& shape, Tensor key) { return hash(element_numbers(key.graph(), shape) + key); }

Tensor round_to_bfloat16(Tensor x, Tensor noise) {
  return bitcast((bitcast(x, DType::U32) + noise) >> 16 << 16, DType::F32).to(DType::BF16);
}

}  // namespace brume
