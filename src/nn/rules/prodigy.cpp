#include <cmath>

#include "graph/formulas.h"
#include "nn/rules/rules.h"

namespace brume::rules {
namespace {

// Mishchenko and Defazio, "Prodigy: An Expeditiously Adaptive Parameter-Free Learner", with Adam's bias
// correction, decoupled weight decay, and an estimate that a warm-up does not inflate. `d` estimates the
// distance to a solution.
class Prodigy final : public UpdateRule {
 public:
  [[nodiscard]] std::vector<StateBuffer> state_of(const Parameter& parameter) const override {
    StateBuffer start = beside(parameter, "optimizer/start/");
    start.copies = parameter.buffer.name;
    return {beside(parameter, kFirstMoment), beside(parameter, kSecondMoment),
            beside(parameter, "optimizer/gradient_sum/"), start};
  }

  [[nodiscard]] std::vector<StateBuffer> shared_state() const override {
    return {{.buffer = {.name = kDistance}}, {.buffer = {.name = kNumerator}}};
  }

  [[nodiscard]] std::optional<std::string> found_rate() const override { return kDistance; }

  [[nodiscard]] Tensors update(const Parameter& /*parameter*/, const WeightUpdate& weight) const override {
    enum : std::uint8_t { First = 1, Second, Sum, Start };
    const OptimizerSettings& settings = weight.settings();
    const Tensor gradient = weight.gradient();
    const Tensor d = distance(gradient.graph());
    const Tensor growth = d / kFirstDistance;
    const Tensor rate = d * weight.scalar(op::AdamW::StepSize) / weight.scalar(op::AdamW::RootScale);

    const Tensor scaled = gradient * d;
    const Tensor first = toward(weight.get(First), scaled, 1 - settings.beta1);
    const Tensor second = toward(weight.get(Second), scaled * scaled, 1 - settings.beta2);
    const Tensor total = weight.get(Sum) * std::sqrt(settings.beta2) + scaled * growth;
    const Tensors sums{sum(gradient * (weight.get(Start) - weight.get(0))) * (growth * rate),
                       sum(magnitude(total))};
    weight.set(First, first);
    weight.set(Second, second);
    weight.set(Sum, total);
    weight.move_weight(
        (first / (sqrt(second) + d * settings.epsilon) + weight.get(0) * settings.weight_decay) * rate);
    return sums;
  }

  void conclude(const OptimizerSettings& settings, const Tensors& sums, Tensor applies) const override {
    Graph& graph = applies.graph();
    const Tensor before = graph.input(kNumerator, {});
    const Tensor numerator = before * std::sqrt(settings.beta2) + sums[0];
    const Tensor estimate = where(less(0.0, sums[1]), numerator / sums[1], 0.0);
    graph.output(kDistance, where(applies, maximum(distance(graph), estimate), graph.input(kDistance, {})));
    graph.output(kNumerator, where(applies, numerator, before));
  }

 private:
  static constexpr auto kDistance = "optimizer/distance";
  static constexpr auto kNumerator = "optimizer/numerator";
  static constexpr double kFirstDistance = 1e-6;

  static Tensor distance(Graph& graph) { return maximum(graph.input(kDistance, {}), kFirstDistance); }
};

}  // namespace

std::unique_ptr<UpdateRule> prodigy() { return std::make_unique<Prodigy>(); }

}  // namespace brume::rules
