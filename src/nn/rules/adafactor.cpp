#include "graph/formulas.h"
#include "nn/rules/rules.h"

namespace brume::rules {
namespace {

// Shazeer and Stern, "Adafactor: Adaptive Learning Rates with Sublinear Memory Cost", without momentum and at
// the given rate. A weight is factored into its last axis and all the others.
class Adafactor final : public UpdateRule {
 public:
  [[nodiscard]] std::vector<StateBuffer> state_of(const Parameter& parameter) const override {
    const Shape& shape = parameter.type.shape;
    if (!is_factored(parameter)) return {beside(parameter, kSecondMoment, {DType::F32, shape})};
    Shape rows = shape;
    rows.back() = 1;
    Shape columns(shape.size(), 1);
    columns.back() = shape.back();
    return {beside(parameter, "second_moment/rows/", {DType::F32, rows}),
            beside(parameter, "second_moment/columns/", {DType::F32, columns})};
  }

  [[nodiscard]] Tensors update(const Parameter& parameter, const WeightUpdate& weight) const override {
    constexpr double kFloor = 1e-30;
    const Tensor forgetting = exp(apply(Function::Log, weight.scalars().steps) * -0.8);
    const auto remember = [&](std::size_t which, Tensor squares) {
      const Tensor moment = toward(weight.get(which), squares + kFloor, forgetting);
      weight.set(which, moment);
      return moment;
    };
    // Traced anew for each use, which is quicker than storing it.
    const auto squares = [&] {
      const Tensor gradient = weight.gradient();
      return gradient * gradient;
    };
    const int last = static_cast<int>(parameter.type.shape.size()) - 1;
    Tensors factors;  // of the gradient
    if (is_factored(parameter)) {
      const Tensor rows = remember(1, mean(squares(), {last}));
      const Tensor columns = remember(2, mean(squares(), axis_range(0, last)));
      factors = {sqrt(mean(rows, axis_range(0, last))) / sqrt(rows), 1 / sqrt(columns)};
    } else {
      factors = {1 / sqrt(remember(1, squares()))};
    }
    const auto direction = [&] {
      Tensor product = weight.gradient();
      for (const Tensor factor : factors) product = product * factor;
      return product;
    };
    const Tensor unclipped = direction();
    const Tensor deviation = sqrt(sum(unclipped * unclipped) / static_cast<double>(unclipped.size()));
    weight.move_weight(direction() * (weight.scalars().rate / maximum(deviation, 1)) +
                       weight.get(0) * weight.scalar(op::AdamW::Decay));
    return {};
  }

 private:
  static bool is_factored(const Parameter& parameter) { return parameter.type.shape.size() > 1; }
};

}  // namespace

std::unique_ptr<UpdateRule> adafactor() { return std::make_unique<Adafactor>(); }

}  // namespace brume::rules
