// The update rules.
#include <cmath>

#include "graph/formulas.h"
#include "nn/update_rule.h"

namespace brume {
namespace {

using enum op::AdamW::Scalar;

constexpr auto kFirst = "first_moment/";
constexpr auto kSecond = "second_moment/";

class AdamW : public UpdateRule {
 public:
  [[nodiscard]] std::vector<StateBuffer> state_of(const Parameter& parameter) const override {
    return {beside(parameter, kFirst), beside(parameter, kSecond)};
  }

  [[nodiscard]] Tensors update(const Parameter& /*parameter*/, const WeightUpdate& weight) const override {
    weight.apply_adamw();
    return {};
  }
};

// After Dettmers et al., "8-bit Optimizers via Block-wise Quantization". A code is the square root of the
// first moment, or the fourth root of the second, over the largest in its block. So both reach four decades
// below it.
class AdamW8Bit final : public AdamW {
 public:
  [[nodiscard]] std::vector<StateBuffer> state_of(const Parameter& parameter) const override {
    const Index block = block_of(parameter);
    if (block == 0) return AdamW::state_of(parameter);
    const TensorType codes{DType::U8, parameter.type.shape};
    TensorType peaks{DType::F32, parameter.type.shape};
    peaks.shape.back() /= block;
    return {beside(parameter, kFirst, codes), beside(parameter, kSecond, codes),
            beside(parameter, "first_moment/peaks/", peaks),
            beside(parameter, "second_moment/peaks/", peaks)};
  }

  [[nodiscard]] Tensors update(const Parameter& parameter, const WeightUpdate& weight) const override {
    enum : std::uint8_t { FirstCodes = 1, SecondCodes, FirstPeaks, SecondPeaks };
    constexpr double kZero = 128;  // among the first moment's codes
    constexpr double kTiny = 1e-30;
    if (block_of(parameter) == 0) return AdamW::update(parameter, weight);

    const Shape& shape = parameter.type.shape;
    Shape blocks = shape;  // [..., blocks, elements]
    blocks.back() /= block_of(parameter);
    blocks.push_back(-1);
    const auto get = [&](std::size_t which) { return weight.get(which).reshape(blocks); };
    // Keeps each block's largest value, and gives all as shares of it.
    const auto shares = [&](std::size_t which, Tensor values) {
      const Tensor peaks = reduce(Reduction::Max, values, {values.rank() - 1});
      weight.set(which, peaks.reshape(weight.get(which).shape()));
      return values * (1 / maximum(peaks, kTiny));
    };

    const OptimizerSettings& settings = weight.settings();
    const Tensor gradient = weight.gradient().reshape(blocks);
    const Tensor signed_code = (get(FirstCodes) - kZero) * (1.0 / 127);
    const Tensor first =
        toward(signed_code * magnitude(signed_code) * get(FirstPeaks), gradient, 1 - settings.beta1);
    const Tensor code = get(SecondCodes) * (1.0 / 255);
    const Tensor old_root = code * code * get(SecondPeaks);
    const Tensor root = sqrt(toward(old_root * old_root, gradient * gradient, 1 - settings.beta2));

    const Tensor first_code = sqrt(shares(FirstPeaks, magnitude(first))) * where(less(first, 0), -127, 127);
    weight.set(FirstCodes, (first_code + kZero).reshape(shape));
    // Never zero, since it divides.
    weight.set(SecondCodes, maximum(sqrt(shares(SecondPeaks, root)) * 255, 1).reshape(shape));
    const Tensor direction = first / (root * weight.scalar(RootScale) + settings.epsilon);
    weight.move_weight(direction.reshape(shape) * weight.scalar(StepSize) +
                       weight.get(0) * weight.scalar(Decay));
    return {};
  }

 private:
  // Along the last axis. 0 for a tensor that is too small or narrow to gain from it.
  static Index block_of(const Parameter& parameter) {
    if (parameter.type.size() < 4096) return 0;
    for (Index block = 256; block >= 16; --block)
      if (parameter.type.shape.back() % block == 0) return block;
    return 0;
  }
};

// Shazeer and Stern, "Adafactor: Adaptive Learning Rates with Sublinear Memory Cost", without momentum and at
// the given rate. A weight is factored into its last axis and all the others.
class Adafactor final : public UpdateRule {
 public:
  [[nodiscard]] std::vector<StateBuffer> state_of(const Parameter& parameter) const override {
    const Shape& shape = parameter.type.shape;
    if (!is_factored(parameter)) return {beside(parameter, kSecond, {DType::F32, shape})};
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
                       weight.get(0) * weight.scalar(Decay));
    return {};
  }

 private:
  static bool is_factored(const Parameter& parameter) { return parameter.type.shape.size() > 1; }
};

// Mishchenko and Defazio, "Prodigy: An Expeditiously Adaptive Parameter-Free Learner", with Adam's bias
// correction, decoupled weight decay, and an estimate that a warm-up does not inflate. `d` estimates the
// distance to a solution.
class Prodigy final : public UpdateRule {
 public:
  [[nodiscard]] std::vector<StateBuffer> state_of(const Parameter& parameter) const override {
    StateBuffer start = beside(parameter, "optimizer/start/");
    start.copies = parameter.buffer.name;
    return {beside(parameter, kFirst), beside(parameter, kSecond),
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
    const Tensor rate = d * weight.scalar(StepSize) / weight.scalar(RootScale);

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

std::unique_ptr<UpdateRule> make_update_rule(OptimizerSettings::Kind kind) {
  using Kind = OptimizerSettings::Kind;
  if (kind == Kind::AdamW8Bit) return std::make_unique<AdamW8Bit>();
  if (kind == Kind::Adafactor) return std::make_unique<Adafactor>();
  if (kind == Kind::Prodigy) return std::make_unique<Prodigy>();
  return std::make_unique<AdamW>();
}

}  // namespace brume
