#include "graph/graph.h"

#include <utility>

#include "base/error.h"

namespace brume {

Tensor Graph::input(const op::Input& input, const TensorType& type) {
  const auto [place, fresh] = inputs_.try_emplace(input.name);
  if (fresh) place->second = add(input, {}, type);
  if (place->second.type() != type)
    reject(std::format("input {} is both {} and {}", input.name, to_string(place->second.type()),
                       to_string(type)));
  return place->second;
}

void Graph::output(const std::string& name, Tensor value, AxisNames axes) {
  if (!outputs_.emplace(name, value).second) reject(std::format("output {} is set twice", name));
  if (const auto input = inputs_.find(name); input != inputs_.end()) {
    if (input->second.type() != value.type())
      reject("the output " + name + " has another type than the input that it replaces");
    axes = std::get<op::Input>(input->second.node().op).axes;
  }
  output_axes_[name] = std::move(axes);
}

const AxisNames& Graph::output_axes(const std::string& name) const { return output_axes_.at(name); }

Tensor Graph::fill(double value, const TensorType& type) { return add(op::Fill{value}, {}, type); }
Tensor Graph::table(const Array& values) { return add(op::Table{values}, {}, values.type()); }
Tensor Graph::iota(Index count) { return add(op::Iota{}, {}, TensorType{DType::I32, {count}}); }

Tensors Graph::add(Op op, Tensors operands, std::vector<TensorType> types) {
  for (const Tensor operand : operands)
    if (!operand || &operand.graph() != this) reject("an operand is not from this graph");
  Tensors outputs;
  for (int i = 0; i < std::ssize(types); ++i) outputs.emplace_back(*this, static_cast<int>(nodes_.size()), i);
  nodes_.emplace_back(std::move(op), std::move(operands), std::move(types), origin_);
  return outputs;
}

Tensor Graph::add(Op op, Tensors operands, TensorType type) {
  return add(std::move(op), std::move(operands), std::vector{std::move(type)}).front();
}

std::vector<bool> Graph::live_nodes() const {
  std::vector<bool> live(nodes_.size());
  for (const auto& [name, value] : outputs_) live[value.id()] = true;
  for (Index id = std::ssize(nodes_) - 1; id >= 0; --id)
    if (live[id])
      for (const Tensor operand : nodes_[id].operands) live[operand.id()] = true;
  return live;
}

void Graph::reject(const std::string& problem) const {
  fail("Cannot build the graph{}: {}.", origin_.block.empty() ? "" : " of " + origin_.block, problem);
}

Graph::Within::Within(Graph& graph, Origin origin)
    : graph_(&graph), outer_(std::exchange(graph.origin_, std::move(origin))) {}

Graph::Within::~Within() { graph_->origin_ = std::move(outer_); }

double flop_count(const Node& node) {
  const Tensors& in = node.operands;
  const auto convolution = [](const TensorType& y, const TensorType& weight) {
    return 2 * y.size() * (weight.size() / weight.shape.front());
  };
  Index count = 0;
  if (const auto* product = std::get_if<op::MatMul>(&node.op))
    count = 2 * node.types[0].size() * sizes_of(*product, in[0].shape(), in[1].shape()).k;
  if (std::holds_alternative<op::Conv>(node.op)) count = convolution(node.types[0], in[1].type());
  if (std::holds_alternative<op::ConvInputGrad>(node.op)) count = convolution(in[0].type(), in[1].type());
  if (std::holds_alternative<op::ConvWeightGrad>(node.op)) count = convolution(in[1].type(), node.types[0]);
  if (std::holds_alternative<op::Attention>(node.op)) count = 4 * in[0].size() * in[1].dim(1);
  // Recomputing the scores is not counted.
  if (std::holds_alternative<op::AttentionGrad>(node.op)) count = 8 * in[0].size() * in[1].dim(1);
  return static_cast<double>(count);
}

double flop_count(const Graph& graph) {
  const std::vector<bool> live = graph.live_nodes();
  double total = 0;
  for (std::size_t id = 0; id < live.size(); ++id)
    if (live[id]) total += flop_count(graph.nodes()[id]);
  return total;
}

}  // namespace brume
