// Operations that reduce, cut and join.
#include <algorithm>
#include <format>
#include <numeric>

#include "graph/ops.h"

namespace brume {

Tensor reduce(Reduction kind, Tensor x, const Axes& axes) {
  if (!is_float(x.dtype())) x.graph().reject(to_string(x.type()) + " cannot be reduced");
  Shape shape = x.shape();
  for (const int axis : axes) shape[x.axis(axis)] = 1;
  if (shape == x.shape()) return x.to(DType::F32);
  return x.graph().add(op::Reduce{kind}, {x}, TensorType{DType::F32, shape});
}

Tensor sum(Tensor x, const Axes& axes) { return reduce(Reduction::Sum, x, axes); }

Tensor mean(Tensor x, const Axes& axes) {
  const Tensor total = sum(x, axes);
  return total * (static_cast<double>(total.size()) / static_cast<double>(x.size()));
}

Tensor sum(Tensor x) { return sum(x, axis_range(0, x.rank())).reshape({}); }

Tensors split(Tensor x, int axis, const Shape& sizes) {
  axis = x.axis(axis);
  if (std::reduce(sizes.begin(), sizes.end()) != x.dim(axis) || std::ranges::min(sizes) < 1)
    x.graph().reject(
        std::format("axis {} of {} cannot be split into {}", axis, to_string(x.type()), to_string(sizes)));
  if (sizes.size() == 1) return {x};
  std::vector<TensorType> types(sizes.size(), x.type());
  for (std::size_t i = 0; i < sizes.size(); ++i) types[i].shape[axis] = sizes[i];
  return x.graph().add(op::Split{axis}, {x}, types);
}

Tensor slice(Tensor x, int axis, Index begin, Index end) {
  Shape sizes{end - begin};
  if (begin != 0) sizes.insert(sizes.begin(), begin);
  if (end != x.dim(axis)) sizes.push_back(x.dim(axis) - end);
  return split(x, axis, sizes)[begin != 0 ? 1 : 0];
}

Tensor concat(const Tensors& pieces, int axis) {
  const Tensor first = pieces.at(0);
  if (pieces.size() == 1) return first;
  axis = first.axis(axis);
  TensorType joined = first.type();
  joined.shape[axis] = 0;
  for (const Tensor piece : pieces) {
    TensorType expected = first.type();
    expected.shape[axis] = piece.dim(axis);
    if (piece.type() != expected)
      first.graph().reject(std::format("{} and {} cannot be joined along axis {}", to_string(first.type()),
                                       to_string(piece.type()), axis));
    joined.shape[axis] += piece.dim(axis);
  }
  return first.graph().add(op::Concat{axis}, pieces, joined);
}

Tensor repeat_each(Tensor x, int axis, Index times) {
  axis = x.axis(axis);
  Shape opened = x.shape();
  opened.push_back(1);
  std::rotate(opened.begin() + axis + 1, opened.end() - 1, opened.end());
  Shape repeated = opened;
  repeated[axis + 1] = times;
  Shape result = x.shape();
  result[axis] *= times;
  return x.reshape(opened).broadcast(repeated).reshape(result);
}

Tensor annotate(Tensor x, const AxisNames& axes) {
  if (std::ssize(axes) != x.rank()) x.graph().reject(to_string(x.type()) + " needs a name for each axis");
  return x.graph().add(op::Annotate{axes}, {x}, x.type());
}

Tensors barrier(const Tensors& values) {
  std::vector<TensorType> types;
  for (const Tensor x : values) types.push_back(x.type());
  return values.front().graph().add(op::Barrier{}, values, types);
}

Tensor label(Tensor x, const std::string& name) {
  x.graph().set_label(x, name);
  return x;
}

Tensor gather(Tensor table, Tensor ids) {
  if (table.rank() != 2 || ids.dtype() != DType::I32)
    table.graph().reject(std::format("{} cannot index {}", to_string(ids.type()), to_string(table.type())));
  TensorType type{table.dtype(), ids.shape()};
  type.shape.push_back(table.dim(1));
  return table.graph().add(op::Gather{}, {table, ids}, type);
}

}  // namespace brume
