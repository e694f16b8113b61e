#pragma once

#include <compare>
#include <vector>

#include "base/shape.h"

namespace brume {

class Graph;
struct Node;

// A handle to one output of a node. Operations on it add nodes to its graph.
class Tensor {
 public:
  Tensor() = default;  // none
  Tensor(Graph& graph, int id, int output) : graph_(&graph), id_(id), output_(output) {}

  explicit operator bool() const { return graph_ != nullptr; }
  auto operator<=>(const Tensor&) const = default;  // of handles; less() compares elements

  [[nodiscard]] Graph& graph() const { return *graph_; }
  [[nodiscard]] const Node& node() const;
  [[nodiscard]] int id() const { return id_; }  // the node's place in the graph
  [[nodiscard]] int output() const { return output_; }

  [[nodiscard]] const TensorType& type() const;
  [[nodiscard]] DType dtype() const { return type().dtype; }
  [[nodiscard]] const Shape& shape() const { return type().shape; }
  [[nodiscard]] Index size() const { return type().size(); }
  [[nodiscard]] int rank() const { return static_cast<int>(shape().size()); }

  // Here and in every operation, a negative axis counts from the end.
  [[nodiscard]] int axis(int number) const;
  [[nodiscard]] Index dim(int number) const { return shape()[axis(number)]; }

  [[nodiscard]] Tensor to(DType dtype) const;
  [[nodiscard]] Tensor reshape(Shape shape) const;  // one size may be -1
  [[nodiscard]] Tensor transpose(const Axes& order) const;
  [[nodiscard]] Tensor broadcast(const Shape& shape) const;  // by NumPy's rules

 private:
  Graph* graph_ = nullptr;
  int id_ = 0;
  int output_ = 0;
};

using Tensors = std::vector<Tensor>;

}  // namespace brume
