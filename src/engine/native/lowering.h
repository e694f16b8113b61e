#pragma once

#include <map>
#include <set>

#include "engine/native/cpu.h"
#include "engine/native/expression.h"
#include "graph/graph.h"

namespace brume::native {

struct Target {
  Cpu cpu;
  bool bfloat16 = false;  // whether BF16 values between operations are stored so, rather than as float32
};

// Turns a graph into a plan.
[[nodiscard]] Plan lower(const Graph& graph, const Target& target);

// The state of that translation, for the functions that lower each heavy operation.
class Lowering {
 public:
  Lowering(const Graph& graph, Target target, Plan& plan);
  void run();

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] Plan& plan() const { return *plan_; }
  [[nodiscard]] DType held(DType dtype) const;  // how values of this type are stored between operations

  // The elements of `x`, dense and of that type. They are computed or copied if they are not so already.
  View dense(Tensor x, DType dtype);
  View dense(Tensor x) { return dense(x, held(x.dtype())); }
  View dense_as_stored(Tensor x);  // in whichever float type saves a copy

  // The slot of a constant input that `x` is the only use of, so that its layout is free to choose.
  [[nodiscard]] Slot* packable_input(Tensor x, DType dtype) const;
  [[nodiscard]] bool is_output(Tensor x) const { return published_.contains(x); }
  [[nodiscard]] std::optional<std::string> output_name(Tensor x) const;
  [[nodiscard]] const std::set<int>& users(Tensor x) const;  // nodes, and -1 for the graph's outputs
  [[nodiscard]] bool is_only_widened(Tensor x) const;        // its one use is a conversion to F32

  // If all that uses the current node is a sum with a value that is stored already, that value, which the
  // caller must add to its result. Otherwise a view of nothing.
  View take_addend();

  // Gives the current node's output a new slot.
  View result(int output, DType dtype);
  void sum_result(int output, const View& parts);  // of their first axis

 private:
  void set_result(int output, Expression::Ptr value);
  void lower_node();
  void lower_map(Function function);
  void lower_concat(int axis);
  void lower_offload();
  void rearrange(int output, const Rearrangement& rearrangement);
  void store(Tensor x);
  void settle(Tensor x);
  void publish(const std::string& name, Tensor x);

  const Graph* graph_;
  Target target_;
  Plan* plan_;
  int id_ = 0;  // of the current node
  std::map<Tensor, std::set<int>> users_;
  std::multimap<Tensor, std::string> published_;
  std::map<Tensor, Expression::Ptr> values_;
  std::map<int, Tensor> finished_sums_;  // each with the operand that holds it
  Tensors results_;
};

// products.cpp
void lower(Lowering& lowering, const op::MatMul& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::Conv& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::ConvInputGrad& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::ConvWeightGrad& op, const Tensors& x, const Tensors& y);

// fused.cpp
void lower(Lowering& lowering, const op::Attention& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::AttentionGrad& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::Norm& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::NormGrad& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::Rotate& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::Dequantize& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::AdamW& op, const Tensors& x, const Tensors& y);

// float8.cpp
void lower(Lowering& lowering, const op::RoundToFloat8& op, const Tensors& x, const Tensors& y);

// lookups.cpp
void lower(Lowering& lowering, const op::Gather& op, const Tensors& x, const Tensors& y);
void lower(Lowering& lowering, const op::ScatterAdd& op, const Tensors& x, const Tensors& y);

}  // namespace brume::native
