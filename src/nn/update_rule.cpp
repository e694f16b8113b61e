#include "nn/update_rule.h"

#include <ranges>
#include <utility>

#include "base/random.h"
#include "graph/formulas.h"
#include "graph/rounding.h"
#include "nn/rules/rules.h"

namespace brume {

StateBuffer beside(const Parameter& parameter, std::string_view prefix) {
  return beside(parameter, prefix, parameter.type);
}

StateBuffer beside(const Parameter& parameter, std::string_view prefix, TensorType type) {
  AxisNames axes = parameter.buffer.axes;
  for (auto [axis, size, whole] : std::views::zip(axes, type.shape, parameter.type.shape))
    if (size != whole) axis = "";
  return {{.name = std::string(prefix) + parameter.buffer.name, .axes = std::move(axes)}, std::move(type)};
}

WeightUpdate::WeightUpdate(const OptimizerSettings& settings, const StepScalars& scalars, Tensor gradient,
                           std::vector<StateBuffer> state)
    : settings_(&settings),
      scalars_(&scalars),
      gradient_(gradient),
      state_(std::move(state)),
      salt_(Random(settings.seed, "rounding of " + state_[0].buffer.name).bits()) {}

Tensor WeightUpdate::held(std::size_t which) const {
  return gradient_.graph().input(state_.at(which).buffer, state_[which].type);
}

Tensor WeightUpdate::gradient() const { return gradient_.to(DType::F32) * scalar(op::AdamW::GradientScale); }

void WeightUpdate::set(std::size_t which, Tensor value) const {
  constexpr double kNoiseUnit = 1.0 / (1 << 16);
  const Tensor before = held(which);
  if (before.dtype() != DType::F32) {
    const Tensor key = hash(scalar(op::AdamW::Key) + static_cast<std::uint32_t>(salt_ + which));
    const Tensor noise = random_bits(value.shape(), key) >> 16;
    value = before.dtype() == DType::BF16
                ? round_to_bfloat16(value, noise)
                : minimum(value + noise.to(DType::F32) * kNoiseUnit, 255).to(DType::I32).to(DType::U8);
  }
  gradient_.graph().output(state_[which].buffer.name, where(scalar(op::AdamW::Apply), value, before));
}

void WeightUpdate::move_weight(Tensor change) const {
  const Tensor weight = get(0) - change;
  if (settings_->ema_decay) {
    const std::size_t average = state_.size() - 1;
    set(average, toward(get(average), weight, scalar(op::AdamW::AverageRate)));
  }
  set(0, weight);
}

void WeightUpdate::apply_adamw() const {
  Tensors operands = scalars_->adam;
  operands.push_back(gradient_);
  for (std::size_t i = 0; i < state_.size(); ++i) operands.push_back(held(i));
  const op::AdamW update{
      .beta1 = settings_->beta1, .beta2 = settings_->beta2, .epsilon = settings_->epsilon, .salt = salt_};
  Graph& graph = gradient_.graph();
  const Tensors updated = graph.add(update, operands, std::vector(state_.size(), state_[0].type));
  for (const auto& [state, value] : std::views::zip(state_, updated)) graph.output(state.buffer.name, value);
}

std::unique_ptr<UpdateRule> make_update_rule(OptimizerSettings::Kind kind) {
  using Kind = OptimizerSettings::Kind;
  if (kind == Kind::AdamW8Bit) return rules::adamw_8bit();
  if (kind == Kind::Adafactor) return rules::adafactor();
  if (kind == Kind::Prodigy) return rules::prodigy();
  return rules::adamw();
}

}  // namespace brume
