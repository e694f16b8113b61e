#include "graph/gradients.h"

#include <algorithm>
#include <map>
#include <numbers>

#include "graph/node_kinds.h"
#include "graph/ops.h"

namespace brume {
namespace {

// The table of gradients: each rule gives those of a node's operands, or none for some, from those of its
// outputs. Rules build every gradient, and the ones that nobody wants stay dead.
struct Rules {
  Graph& graph;
  const Tensors& x;  // operands
  Tensors y;         // outputs
  Tensors dy;        // none where the loss does not use an output

  [[nodiscard]] std::vector<TensorType> types_of_three() const {
    return {x[0].type(), x[1].type(), x[2].type()};
  }

  [[nodiscard]] Tensor bias_gradient() const {
    if (x.size() < 3) return {};
    return sum(dy[0], axis_range(0, dy[0].rank() - x[2].rank())).reshape(x[2].shape());
  }

  Tensors operator()(const op::Map& map) const {
    const Tensor g = dy[0];
    switch (map.function) {
      using enum Function;
      case Add:
        return {g, g};
      case Subtract:
        return {g, g * -1};
      case Multiply:
        return {g * x[1], g * x[0]};
      case Divide:
        return {g / x[1], g * y[0] / x[1] * -1};
      case Maximum:
      case Minimum:
        return {where(equal(y[0], x[0]), g, 0.0), where(equal(y[0], x[0]), 0.0, g)};
      case Exp:
        return {g * y[0]};
      case Log:
        return {g / x[0]};
      case Sqrt:
        return {g * 0.5 / y[0]};
      case Sin:
        return {g * cos(x[0])};
      case Cos:
        return {g * sin(x[0]) * -1};
      case Erf:
        return {g * exp(x[0] * x[0] * -1) * (2 * std::numbers::inv_sqrtpi)};
      case Select:
        return {{}, where(x[0], g, 0.0), where(x[0], 0.0, g)};
      case Convert:
        return {g.to(x[0].dtype())};
      case Silu:
        return {g * apply(SiluSlope, x[0])};
      case Gelu:
        return {g * apply(GeluSlope, x[0])};
      case TanhGelu:
        return {g * apply(TanhGeluSlope, x[0])};
      default:
        graph.reject("an element-wise function has no gradient");
    }
  }

  Tensors operator()(const op::Reshape& /*op*/) const { return {dy[0].reshape(x[0].shape())}; }
  Tensors operator()(const op::Transpose& op) const { return {dy[0].transpose(inverse(op.order))}; }
  Tensors operator()(const op::Annotate& op) const { return {annotate(dy[0], op.axes)}; }
  Tensors operator()(const op::RoundToFloat8& /*op*/) const { return dy; }

  Tensors operator()(const op::Broadcast& /*op*/) const {
    return {graph.add(op::Reduce{Reduction::Sum}, dy, TensorType{DType::F32, x[0].shape()}).to(x[0].dtype())};
  }

  Tensors operator()(const op::Reduce& op) const {
    Tensor g = dy[0];
    if (op.kind == Reduction::Max) {  // ties share the gradient
      const Tensor chosen = equal(x[0], y[0]).to(DType::F32);
      g = g / graph.add(op::Reduce{Reduction::Sum}, {chosen}, y[0].type()) * chosen;
    }
    return {g.to(x[0].dtype()).broadcast(x[0].shape())};
  }

  Tensors operator()(const op::Split& op) const {
    Tensors pieces = dy;
    for (std::size_t i = 0; i < pieces.size(); ++i)
      if (!pieces[i]) pieces[i] = graph.fill(0, y[i].type());
    return {concat(pieces, op.axis)};
  }

  Tensors operator()(const op::Concat& op) const {
    Shape sizes;
    for (const Tensor piece : x) sizes.push_back(piece.dim(op.axis));
    return split(dy[0], op.axis, sizes);
  }

  Tensors operator()(const op::Gather& /*op*/) const {
    return {graph.add(op::ScatterAdd{}, {dy[0], x[1]}, x[0].type())};
  }

  Tensors operator()(const op::MatMul& op) const {
    const int batch = op.batch_axes;
    const int m = x[0].rank() - batch - op.inner_axes;
    const int n = x[1].rank() - batch - op.inner_axes;
    const bool in_float8 = comes_from<op::RoundToFloat8>(x[0]) && comes_from<op::RoundToFloat8>(x[1]);
    Tensor b = x[1];
    Tensor g = in_float8 ? round_to_float8(dy[0], {.wide = true}) : dy[0];
    const Tensor for_b = g;
    if (const Tensor weight = in_float8 ? b.node().operands[0] : b; comes_from<op::Dequantize>(weight)) {
      // Again, and no sooner than now: keeping the forward pass's would undo the saving.
      const Tensors held = barrier({weight.node().operands[0], weight.node().operands[1], g});
      b = dequantize(held[0], held[1], b.dtype());
      if (in_float8) b = graph.add(x[1].node().op, {b}, b.type());
      g = held[2];
    }
    const Tensor da = op.transpose_a ? matmul(b, g, {batch, n, op.transpose_b, true})
                                     : matmul(g, b, {batch, n, false, !op.transpose_b});
    const Tensor db = op.transpose_b ? matmul(for_b, x[0], {batch, m, true, op.transpose_a})
                                     : matmul(x[0], for_b, {batch, m, !op.transpose_a, false});
    return {da, db, bias_gradient()};
  }

  Tensors operator()(const op::Conv& op) const {
    return {graph.add(op::ConvInputGrad{op.window}, {dy[0], x[1]}, x[0].type()),
            graph.add(op::ConvWeightGrad{op.window}, {x[0], dy[0]}, x[1].type()), bias_gradient()};
  }

  Tensors operator()(const op::Attention& op) const {
    Tensors operands = x;
    operands.append_range(Tensors{y[0], y[1], dy[0]});
    return graph.add(op::AttentionGrad{op}, operands, types_of_three());
  }

  Tensors operator()(const op::Norm& op) const {
    return graph.add(op::NormGrad{op}, {x[0], x[1], x[2], y[1], y[2], dy[0]}, types_of_three());
  }

  Tensors operator()(const op::Rotate& op) const {
    return {graph.add(op::Rotate{!op.conjugate}, {dy[0], x[1]}, x[0].type())};
  }

  Tensors operator()(const auto& /*op*/) const { return {}; }
};

// Whether each node, up to the loss, has a float output that depends on a variable.
std::vector<bool> dependent_nodes(Tensor loss, const Tensors& variables) {
  const Graph& graph = loss.graph();
  std::vector<bool> dependent(graph.nodes().size());
  for (const Tensor variable : variables) dependent[variable.id()] = true;
  for (int id = 0; id <= loss.id(); ++id) {
    const Node& node = graph.nodes()[id];
    for (const Tensor operand : node.operands)
      if (dependent[operand.id()] && is_float(node.types[0].dtype)) dependent[id] = true;
  }
  return dependent;
}

}  // namespace

void differentiate(Tensor loss, const Tensors& variables,
                   const std::function<void(std::size_t, Tensor)>& receive) {
  Graph& graph = loss.graph();
  if (loss.rank() != 0) graph.reject("the loss is " + to_string(loss.type()) + ", not a scalar");
  const std::vector<bool> dependent = dependent_nodes(loss, variables);
  std::multimap<int, std::size_t> variables_at;
  for (std::size_t i = 0; i < variables.size(); ++i) variables_at.emplace(variables[i].id(), i);

  std::map<Tensor, Tensor> gradient{{loss, graph.fill(1, loss.type())}};
  for (auto id = static_cast<int>(dependent.size()) - 1; id >= 0; --id) {
    if (!dependent[id]) continue;
    const Node& node = graph.nodes()[id];
    const Graph::Within within(graph, {.block = node.origin.block, .backward = true});
    Rules rules{.graph = graph, .x = node.operands};
    for (int i = 0; i < std::ssize(node.types); ++i) {
      rules.y.emplace_back(graph, id, i);
      rules.dy.push_back(gradient[rules.y.back()]);
    }
    for (auto [at, end] = variables_at.equal_range(id); at != end; ++at) {
      const Tensor variable = variables[at->second];
      receive(at->second, gradient[variable] ? gradient[variable] : graph.fill(0, variable.type()));
    }
    if (std::ranges::none_of(rules.dy, [](Tensor dy) { return static_cast<bool>(dy); })) continue;

    Tensors parts = std::visit(rules, node.op);
    parts.resize(node.operands.size());
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Tensor operand = node.operands[i];
      if (!dependent[operand.id()] || !is_float(operand.dtype())) continue;
      if (!parts[i]) graph.reject("an operand that depends on a variable has no gradient");
      Tensor& total = gradient[operand];
      total = total ? total + parts[i] : parts[i];
    }
  }
}

Tensors gradients(Tensor loss, const Tensors& variables) {
  Tensors result(variables.size());
  differentiate(loss, variables, [&](std::size_t i, Tensor gradient) { result[i] = gradient; });
  return result;
}

}  // namespace brume
