#include "graph/tensor.h"

#include <algorithm>
#include <format>

#include "graph/graph.h"

namespace brume {

const Node& Tensor::node() const { return graph_->nodes()[id_]; }
const TensorType& Tensor::type() const { return node().types[output_]; }

int Tensor::axis(int number) const {
  if (number < -rank() || number >= rank())
    graph_->reject(std::format("{} has no axis {}", to_string(type()), number));
  return number < 0 ? number + rank() : number;
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  return graph_->add(op::Map{Function::Convert}, {*this}, TensorType{dtype, shape()});
}

Tensor Tensor::reshape(Shape shape) const {
  const Shape asked = shape;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end())
    *open = size() / std::max<Index>(-element_count(shape), 1);
  if (element_count(shape) != size())
    graph_->reject(std::format("{} cannot be reshaped to {}", to_string(type()), to_string(asked)));
  if (shape == this->shape()) return *this;
  return graph_->add(op::Reshape{}, {*this}, TensorType{dtype(), std::move(shape)});
}

Tensor Tensor::transpose(const Axes& order) const {
  if (!std::ranges::is_permutation(order, axis_range(0, rank())))
    graph_->reject(std::format("the axes of {} are not each given once", to_string(type())));
  if (std::ranges::is_sorted(order)) return *this;
  return graph_->add(op::Transpose{order}, {*this}, TensorType{dtype(), permuted(shape(), order)});
}

Tensor Tensor::broadcast(const Shape& shape) const {
  Shape padded = this->shape();
  if (padded.size() < shape.size()) padded.insert(padded.begin(), shape.size() - padded.size(), 1);
  if (!std::ranges::equal(padded, shape, [](Index from, Index to) { return from == 1 || from == to; }))
    graph_->reject(std::format("{} cannot be broadcast to {}", to_string(type()), to_string(shape)));
  if (padded == shape) return reshape(padded);
  return graph_->add(op::Broadcast{}, {reshape(padded)}, TensorType{dtype(), shape});
}

}  // namespace brume
