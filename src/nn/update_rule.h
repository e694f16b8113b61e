#pragma once

#include "nn/optimizer.h"

namespace brume {

// A buffer that lasts from step to step.
struct StateBuffer {
  op::Input buffer;
  TensorType type;
  std::string copies;  // the buffer that it starts as a copy of; otherwise it starts as zeros
};

// One that is laid out, and so sharded, like the parameter. With a type, whole axes may have become shorter.
[[nodiscard]] StateBuffer beside(const Parameter& parameter, std::string_view prefix);
[[nodiscard]] StateBuffer beside(const Parameter& parameter, std::string_view prefix, TensorType type);

// What all of a model's weights have in common in one step.
struct StepScalars {
  Tensors adam;  // those of op::AdamW
  Tensor rate;
  Tensor steps;  // F32, this one included
};

// One weight's part of an update program.
class WeightUpdate {
 public:
  // `state` is the weight, the rule's buffers, and the moving average if there is one.
  WeightUpdate(const OptimizerSettings& settings, const StepScalars& scalars, Tensor gradient,
               std::vector<StateBuffer> state);

  [[nodiscard]] const OptimizerSettings& settings() const { return *settings_; }
  [[nodiscard]] const StepScalars& scalars() const { return *scalars_; }
  [[nodiscard]] Tensor scalar(op::AdamW::Scalar which) const { return scalars_->adam[which]; }

  // These are in F32, and `which` counts the state.
  [[nodiscard]] Tensor gradient() const;  // clipped
  [[nodiscard]] Tensor get(std::size_t which) const { return held(which).to(DType::F32); }

  // Unless the step failed. BF16 and U8 are rounded stochastically.
  void set(std::size_t which, Tensor value) const;
  void move_weight(Tensor change) const;  // takes this off it, and has its average follow

  void apply_adamw() const;  // the whole update, where the rule's buffers are its two moments

 private:
  [[nodiscard]] Tensor held(std::size_t which) const;

  const OptimizerSettings* settings_;
  const StepScalars* scalars_;
  Tensor gradient_;
  std::vector<StateBuffer> state_;
  std::uint32_t salt_;
};

// The arithmetic that tells one optimiser from another.
class UpdateRule {
 public:
  UpdateRule() = default;
  UpdateRule(const UpdateRule&) = delete;
  UpdateRule& operator=(const UpdateRule&) = delete;
  virtual ~UpdateRule() = default;

  [[nodiscard]] virtual std::vector<StateBuffer> state_of(const Parameter& parameter) const = 0;
  [[nodiscard]] virtual std::vector<StateBuffer> shared_state() const { return {}; }
  [[nodiscard]] virtual std::optional<std::string> found_rate() const { return {}; }  // its buffer

  // Gives scalars, which conclude() gets summed over all weights.
  [[nodiscard]] virtual Tensors update(const Parameter& parameter, const WeightUpdate& weight) const = 0;
  virtual void conclude(const OptimizerSettings& /*settings*/, const Tensors& /*sums*/,
                        Tensor /*applies*/) const {}
};

[[nodiscard]] std::unique_ptr<UpdateRule> make_update_rule(OptimizerSettings::Kind kind);

}  // namespace brume
