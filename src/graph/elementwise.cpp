#include <algorithm>
#include <format>

#include "graph/ops.h"

namespace brume {
namespace {

// Brings two operands to one type, and to a shape that covers `shape` too.
Tensors aligned(const Operand& a, const Operand& b, Graph& graph, Shape shape = {}) {
  std::optional<DType> dtype;
  for (const Tensor x : {a.tensor, b.tensor}) {
    if (!x) continue;
    if (dtype && dtype != x.dtype() && !(is_float(*dtype) && is_float(x.dtype())))
      graph.reject(std::format("{} and {} cannot be mixed", name_of(*dtype), to_string(x.type())));
    dtype = dtype && dtype != x.dtype() ? DType::F32 : x.dtype();
    if (shape.size() < x.shape().size()) shape.insert(shape.begin(), x.shape().size() - shape.size(), 1);
    for (int i = 1; i <= x.rank(); ++i) *(shape.end() - i) = std::max(*(shape.end() - i), x.dim(-i));
  }
  const TensorType type{dtype.value_or(DType::F32), shape};
  const auto align = [&](const Operand& x) {
    return x.tensor ? x.tensor.to(type.dtype).broadcast(shape) : graph.fill(x.number, type);
  };
  return {align(a), align(b)};
}

void check_domain(Function function, Tensor x) {
  using enum Function;
  const bool of_bits = function == Xor || function == ShiftLeft || function == ShiftRight;
  const bool of_numbers = function <= Minimum || function == Less || function == Equal;
  const bool in_domain = of_numbers ? x.dtype() != DType::Bool : is_float(x.dtype());
  if (of_bits ? x.dtype() != DType::U32 : !in_domain)
    x.graph().reject(std::format("an element-wise function does not take {}", to_string(x.type())));
}

Tensor binary(Function function, const Operand& a, const Operand& b) {
  Graph& graph = (a.tensor ? a.tensor : b.tensor).graph();
  const Tensors operands = aligned(a, b, graph);
  check_domain(function, operands[0]);
  TensorType type = operands[0].type();
  if (function == Function::Less || function == Function::Equal) type.dtype = DType::Bool;
  return graph.add(op::Map{function}, operands, type);
}

}  // namespace

Tensor operator+(Operand a, Operand b) { return binary(Function::Add, a, b); }
Tensor operator-(Operand a, Operand b) { return binary(Function::Subtract, a, b); }
Tensor operator*(Operand a, Operand b) { return binary(Function::Multiply, a, b); }
Tensor operator/(Operand a, Operand b) { return binary(Function::Divide, a, b); }
Tensor operator^(Operand a, Operand b) { return binary(Function::Xor, a, b); }
Tensor operator<<(Operand a, Operand b) { return binary(Function::ShiftLeft, a, b); }
Tensor operator>>(Operand a, Operand b) { return binary(Function::ShiftRight, a, b); }
Tensor maximum(Operand a, Operand b) { return binary(Function::Maximum, a, b); }
Tensor minimum(Operand a, Operand b) { return binary(Function::Minimum, a, b); }
Tensor less(Operand a, Operand b) { return binary(Function::Less, a, b); }
Tensor equal(Operand a, Operand b) { return binary(Function::Equal, a, b); }

Tensor where(Tensor condition, Operand if_true, Operand if_false) {
  Graph& graph = condition.graph();
  if (condition.dtype() != DType::Bool) graph.reject("a condition is " + to_string(condition.type()));
  const Tensors values = aligned(if_true, if_false, graph, condition.shape());
  return graph.add(op::Map{Function::Select}, {condition.broadcast(values[0].shape()), values[0], values[1]},
                   values[0].type());
}

Tensor bitcast(Tensor x, DType dtype) {
  if (size_of(x.dtype()) != 4 || size_of(dtype) != 4) x.graph().reject("a bit cast is not of 32 bits");
  return x.graph().add(op::Map{Function::Bitcast}, {x}, TensorType{dtype, x.shape()});
}

Tensor apply(Function function, Tensor x) {
  check_domain(function, x);
  return x.graph().add(op::Map{function}, {x}, x.type());
}

Tensor exp(Tensor x) { return apply(Function::Exp, x); }
Tensor sqrt(Tensor x) { return apply(Function::Sqrt, x); }
Tensor sin(Tensor x) { return apply(Function::Sin, x); }
Tensor cos(Tensor x) { return apply(Function::Cos, x); }
Tensor gelu(Tensor x) { return apply(Function::Gelu, x); }
Tensor tanh_gelu(Tensor x) { return apply(Function::TanhGelu, x); }

Tensor silu(Tensor x) {
  const Node& source = x.node();
  const auto* plain = std::get_if<op::Norm>(&source.op);
  if (plain == nullptr || plain->silu || x.output() != 0) return apply(Function::Silu, x);
  op::Norm fused = *plain;
  fused.silu = true;
  return x.graph().add(fused, source.operands, source.types).front();
}

Tensor quick_gelu(Tensor x) {
  constexpr double kSteepness = 1.702;  // x * sigmoid(1.702 x), in F32 because BF16 cannot hold the factor
  return (silu(x.to(DType::F32) * kSteepness) * (1 / kSteepness)).to(x.dtype());
}

}  // namespace brume
