#include "engine/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "graph/decompose.h"

namespace brume::testing {
namespace {

using Values = std::vector<double>;

Shape coordinates(Index position, const Shape& shape) {
  Shape at(shape.size());
  for (Index axis = std::ssize(shape) - 1; axis >= 0; position /= shape[axis--])
    at[axis] = position % shape[axis];
  return at;
}

// Along an axis of size 1, any coordinate counts as 0.
Index position_of(const Shape& at, const Shape& shape) {
  Index position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + at[axis] % shape[axis];
  return position;
}

std::uint32_t word(double value) { return static_cast<std::uint32_t>(static_cast<std::int64_t>(value)); }

double from_word(std::uint32_t bits, DType dtype) {
  if (dtype == DType::F32) return std::bit_cast<float>(bits);
  return dtype == DType::I32 ? static_cast<double>(static_cast<std::int32_t>(bits)) : bits;
}

double evaluate(Function function, DType from, DType to, double a, double b, double c) {
  switch (function) {
    using enum Function;
    case Add:
      return is_float(to) ? a + b : from_word(word(a) + word(b), to);
    case Subtract:
      return is_float(to) ? a - b : from_word(word(a) - word(b), to);
    case Multiply:
      return is_float(to) ? a * b : from_word(word(a) * word(b), to);
    case Maximum:
      return std::max(a, b);
    case Minimum:
      return std::min(a, b);
    case Divide:
      return a / b;
    case Exp:
      return std::exp(a);
    case Log:
      return std::log(a);
    case Sqrt:
      return std::sqrt(a);
    case Sin:
      return std::sin(a);
    case Cos:
      return std::cos(a);
    case Erf:
      return std::erf(a);
    case Xor:
      return word(a) ^ word(b);
    case ShiftLeft:
      return word(a) << word(b);
    case ShiftRight:
      return word(a) >> word(b);
    case Less:
      return static_cast<double>(a < b);
    case Equal:
      return static_cast<double>(a == b);
    case Select:
      return a != 0 ? b : c;
    case Convert:
      if (to == DType::Bool) return static_cast<double>(a != 0);
      return is_float(to) ? a : from_word(word(a), to);
    case Bitcast:
      return from_word(is_float(from) ? std::bit_cast<std::uint32_t>(static_cast<float>(a)) : word(a), to);
    default:
      fail("A fused function was not decomposed.");
  }
}

// Calls visit(position in x, in the weight, in y) for each product of a convolution.
template <class Visit>
void for_products(const Window& window, const Shape& x, const Shape& weight, const Shape& y,
                  const Visit& visit) {
  const Shape outer(y.begin(), y.end() - 1);
  const Shape kernel(weight.begin() + 1, weight.end() - 1);
  const Index taps = element_count(kernel);
  for (Index pixel = 0; pixel < element_count(outer) * taps; ++pixel) {
    Shape at = coordinates(pixel / taps, outer);
    const Shape tap = coordinates(pixel % taps, kernel);
    bool inside = true;
    for (std::size_t i = 0; i < tap.size(); ++i) {
      at[i + 1] = at[i + 1] * window.strides[i] + tap[i] - window.pad_before[i];
      inside = inside && at[i + 1] >= 0 && at[i + 1] < x[i + 1];
    }
    if (!inside) continue;
    at.push_back(0);
    const Index source = position_of(at, x);
    for (Index out = 0; out < y.back(); ++out)
      for (Index in = 0; in < x.back(); ++in)
        visit(source + in, (out * taps + pixel % taps) * x.back() + in, pixel / taps * y.back() + out);
  }
}

// Computes one output of a primitive node into `y`, which starts as zeros.
struct Primitive {
  const Arrays& inputs;
  Tensor self;
  const Tensors& operands;
  std::vector<const double*> x;
  Values& y;

  template <class Source>
  void each(const Source& source) const {
    for (Index i = 0; i < self.size(); ++i) y[i] = source(i);
  }
  [[nodiscard]] Shape at(Index i) const { return coordinates(i, self.shape()); }
  [[nodiscard]] const Shape& shape(int operand) const { return operands[operand].shape(); }
  [[nodiscard]] Index row(Index i, Index rows) const {
    return std::clamp<Index>(static_cast<Index>(x[1][i]), 0, rows - 1);
  }
  void add_bias() const {
    if (x.size() > 2) each([&](Index i) { return y[i] + x[2][i % operands[2].size()]; });
  }

  void operator()(const op::Input& op) const { y = inputs.at(op.name).to_vector<double>(); }
  void operator()(const op::Table& op) const { y = op.values.to_vector<double>(); }
  void operator()(const op::Fill& op) const { std::ranges::fill(y, op.value); }
  void operator()(const op::Iota&) const { std::ranges::iota(y, 0); }
  void operator()(const op::Reshape&) const {
    each([&](Index i) { return x[0][i]; });
  }
  void operator()(const op::Annotate&) const { (*this)(op::Reshape{}); }
  void operator()(const op::Barrier&) const {
    each([&](Index i) { return x[self.output()][i]; });
  }
  void operator()(const op::Broadcast&) const {
    each([&](Index i) { return x[0][position_of(at(i), shape(0))]; });
  }

  void operator()(const op::Map& op) const {
    const auto operand = [&](std::size_t n, Index i) { return n < x.size() ? x[n][i] : 0; };
    each([&](Index i) {
      return evaluate(op.function, operands[0].dtype(), self.dtype(), x[0][i], operand(1, i), operand(2, i));
    });
  }

  void operator()(const op::Transpose& op) const {
    each([&](Index i) { return x[0][position_of(permuted(at(i), inverse(op.order)), shape(0))]; });
  }

  void operator()(const op::Split& op) const {
    each([&](Index i) {
      Shape source = at(i);
      for (int piece = 0; piece < self.output(); ++piece)
        source[op.axis] += self.node().types[piece].shape[op.axis];
      return x[0][position_of(source, shape(0))];
    });
  }

  void operator()(const op::Concat& op) const {
    each([&](Index i) {
      Shape source = at(i);
      int piece = 0;
      while (source[op.axis] >= shape(piece)[op.axis]) source[op.axis] -= shape(piece++)[op.axis];
      return x[piece][position_of(source, shape(piece))];
    });
  }

  void operator()(const op::Reduce& op) const {
    if (op.kind == Reduction::Max) std::ranges::fill(y, -std::numeric_limits<double>::infinity());
    for (Index i = 0; i < operands[0].size(); ++i) {
      double& total = y[position_of(coordinates(i, shape(0)), self.shape())];
      const double value = x[self.output()][i];
      total = op.kind == Reduction::Max ? std::max(total, value) : total + value;
    }
  }

  void operator()(const op::Gather&) const {
    const Index width = self.dim(-1);
    each([&](Index i) { return x[0][row(i / width, shape(0)[0]) * width + i % width]; });
  }

  void operator()(const op::ScatterAdd&) const {
    const Index width = self.dim(-1);
    for (Index i = 0; i < operands[0].size(); ++i)
      y[row(i / width, self.dim(0)) * width + i % width] += x[0][i];
  }

  void operator()(const op::MatMul& op) const {
    const MatMulSizes size = sizes_of(op, shape(0), shape(1));
    each([&](Index i) {
      const double* a = x[0] + i / (size.m * size.n) * size.m * size.k;
      const double* b = x[1] + i / (size.m * size.n) * size.k * size.n;
      const Index m = i / size.n % size.m;
      const Index n = i % size.n;
      double total = 0;
      for (Index k = 0; k < size.k; ++k)
        total += a[op.transpose_a ? k * size.m + m : m * size.k + k] *
                 b[op.transpose_b ? n * size.k + k : k * size.n + n];
      return total;
    });
    add_bias();
  }

  void operator()(const op::Conv& op) const {
    for_products(op.window, shape(0), shape(1), self.shape(),
                 [&](Index i, Index w, Index o) { y[o] += x[0][i] * x[1][w]; });
    add_bias();
  }

  void operator()(const op::ConvInputGrad& op) const {
    for_products(op.window, self.shape(), shape(1), shape(0),
                 [&](Index i, Index w, Index o) { y[i] += x[0][o] * x[1][w]; });
  }

  void operator()(const op::ConvWeightGrad& op) const {
    for_products(op.window, shape(0), self.shape(), shape(1),
                 [&](Index i, Index w, Index o) { y[w] += x[0][i] * x[1][o]; });
  }

  void operator()(const auto&) const { fail("A fused operation was not decomposed."); }
};

}  // namespace

Arrays evaluate_exactly(Graph& graph, const Arrays& inputs) {
  std::map<Tensor, Values> known;
  std::map<int, Tensors> decompositions;
  const auto values_of = [&](this const auto& recur, Tensor x) -> const Values& {
    if (const auto found = known.find(x); found != known.end()) return found->second;
    const Node& node = x.node();
    if (!decompositions.contains(x.id())) decompositions[x.id()] = decompose(node, node.operands);
    if (const Tensors& parts = decompositions[x.id()]; !parts.empty()) return recur(parts[x.output()]);
    Values y(x.size());
    Primitive primitive{.inputs = inputs, .self = x, .operands = node.operands, .y = y};
    for (const Tensor operand : node.operands) primitive.x.push_back(recur(operand).data());
    std::visit(primitive, node.op);
    return known[x] = std::move(y);
  };
  Arrays outputs;
  for (const auto& [name, x] : graph.outputs()) outputs[name] = Array::of(x.shape(), values_of(x));
  return outputs;
}

}  // namespace brume::testing
