#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graph/op.h"
#include "graph/tensor.h"

namespace brume {

// The part of a model that a node belongs to. A gradient's nodes keep the block of the node they undo.
struct Origin {
  std::string block;  // "unet/down_blocks.1.resnets.0", or empty
  bool backward = false;
};

struct Node {
  Op op;
  Tensors operands;
  std::vector<TensorType> types;  // of its outputs
  Origin origin;
  std::string label;  // by which a rematerialisation policy can choose it: "query_proj"
};

// A pure function from named buffers to named buffers, with static shapes. Nodes are listed in the order that
// they should run. An output that shares an input's name replaces it, in place where it can.
class Graph {
 public:
  explicit Graph(std::string name = "program") : name_(std::move(name)) {}
  Graph(const Graph&) = delete;  // tensors point at it
  Graph& operator=(const Graph&) = delete;

  // Asking for a name again gives the same tensor.
  Tensor input(const op::Input& input, const TensorType& type);
  Tensor input(const std::string& name, const TensorType& type) { return input({.name = name}, type); }
  void output(const std::string& name, Tensor value, AxisNames axes = {});  // a replaced input keeps its axes

  Tensor fill(double value, const TensorType& type = {});
  Tensor table(const Array& values);
  Tensor iota(Index count);  // I32

  // Appends a node without checking it. Models use the functions of ops.h instead.
  Tensors add(Op op, Tensors operands, std::vector<TensorType> types);
  Tensor add(Op op, Tensors operands, TensorType type);

  void set_label(Tensor x, const std::string& label) { nodes_[x.id()].label = label; }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const AxisNames& output_axes(const std::string& name) const;
  [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::map<std::string, Tensor>& inputs() const { return inputs_; }
  [[nodiscard]] const std::map<std::string, Tensor>& outputs() const { return outputs_; }

  // Whether each node leads to an output.
  [[nodiscard]] std::vector<bool> live_nodes() const;

  // Throws an Error that says what is wrong and in which block.
  [[noreturn]] void reject(const std::string& problem) const;

  // While one lives, new nodes have its origin.
  class Within {
   public:
    Within(Graph& graph, Origin origin);
    Within(const Within&) = delete;
    Within& operator=(const Within&) = delete;
    ~Within();

   private:
    Graph* graph_;
    Origin outer_;
  };

 private:
  std::string name_;
  std::deque<Node> nodes_;  // references stay valid as it grows
  std::map<std::string, Tensor> inputs_;
  std::map<std::string, Tensor> outputs_;
  std::map<std::string, AxisNames> output_axes_;
  Origin origin_;
};

// Operations in the products, convolutions and attention that the outputs need, a multiply-add counting two.
[[nodiscard]] double flop_count(const Graph& graph);
[[nodiscard]] double flop_count(const Node& node);

}  // namespace brume
