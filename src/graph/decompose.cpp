#include "graph/decompose.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "graph/ops.h"

namespace brume {
namespace {

Tensor wide(Tensor x) { return x.to(DType::F32); }

Tensor activation(Function function, Tensor x) {
  using enum Function;
  if (function == Silu || function == SiluSlope) {
    const Tensor sigmoid = 1 / (1 + exp(x * -1));
    return function == Silu ? x * sigmoid : sigmoid * (1 + x * (1 - sigmoid));
  }
  const Tensor cumulative = 0.5 + 0.5 * apply(Erf, x / std::numbers::sqrt2);
  if (function == Gelu) return x * cumulative;
  return cumulative + x * exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

// Between [b, tokens, heads, d] and [b, heads, tokens, d].
Tensor swap_heads(Tensor x) { return x.transpose({0, 2, 1, 3}); }

// [b, heads, queries, keys]
Tensor attention_scores(const op::Attention& op, const Tensors& x) {
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  Graph& graph = x[0].graph();
  Tensor scores =
      matmul(swap_heads(wide(x[0])), swap_heads(wide(x[1])), {.batch_axes = 2, .transpose_b = true}) *
      op.scale;
  const Tensor key = graph.iota(x[1].dim(1));
  if (op.has_bias) scores = scores + x[3];
  if (op.causal) scores = where(less(graph.iota(x[0].dim(1)).reshape({-1, 1}), key), kMasked, scores);
  if (op.has_lengths)
    scores = where(less(key, x[op.has_bias ? 4 : 3].reshape({-1, 1, 1, 1})), scores, kMasked);
  return scores;
}

// A norm's input as [samples, positions, groups, channels of a group], and its other operands to match.
struct Grouped {
  Shape shape;

  Grouped(const op::Norm& op, Tensor x) {
    const auto [samples, positions, channels] = sizes_of(op, x.shape());
    shape = {samples, positions, op.groups, channels / op.groups};
  }

  [[nodiscard]] Tensor values(Tensor x) const { return wide(x).reshape(shape); }
  [[nodiscard]] Tensor channels(Tensor x) const { return x.reshape({shape[2], shape[3]}); }
  [[nodiscard]] Tensor statistic(Tensor x) const { return x.reshape({shape[0], 1, shape[2], 1}); }
};

Tensor hash(Tensor x) {
  x = (x ^ (x >> 16)) * op::kHashFirst;
  x = (x ^ (x >> 15)) * op::kHashSecond;
  return x ^ (x >> 16);
}

struct Decompositions {
  const Tensors& x;

  Tensors operator()(const op::Map& op) const {
    if (op.function < Function::Silu) return {};
    return {activation(op.function, wide(x[0])).to(x[0].dtype())};
  }

  Tensors operator()(const op::Attention& op) const {
    const Tensor scores = attention_scores(op, x);
    const Tensor largest = reduce(Reduction::Max, scores, {3});
    const Tensor log_sums = largest + apply(Function::Log, sum(exp(scores - largest), {3}));
    const Tensor y = matmul(exp(scores - log_sums), swap_heads(wide(x[2])), {.batch_axes = 2});
    return {swap_heads(y).to(x[0].dtype()), log_sums.reshape({scores.dim(0), scores.dim(1), -1})};
  }

  Tensors operator()(const op::AttentionGrad& op) const {
    const auto by_head = [](Tensor tensor) { return swap_heads(wide(tensor)); };
    const Tensor y = by_head(*(x.end() - 3));
    const Tensor dy = by_head(x.back());
    const Tensor log_sums = (x.end() - 2)->reshape({y.dim(0), y.dim(1), -1, 1});
    const Tensor weights = exp(attention_scores(op.forward, x) - log_sums);
    const Tensor dweights = matmul(dy, by_head(x[2]), {.batch_axes = 2, .transpose_b = true});
    const Tensor dscores = weights * (dweights - sum(y * dy, {3})) * op.forward.scale;
    const auto product = [&](Tensor a, Tensor b, bool transpose) {
      return swap_heads(matmul(a, b, {.batch_axes = 2, .transpose_a = transpose})).to(x[0].dtype());
    };
    return {product(dscores, by_head(x[1]), false), product(dscores, by_head(x[0]), true),
            product(weights, dy, true)};
  }

  Tensors operator()(const op::Norm& op) const {
    const Grouped grouped(op, x[0]);
    const Tensor centre = mean(grouped.values(x[0]), {1, 3});
    const Tensor centred = grouped.values(x[0]) - centre;
    const Tensor inverse_deviation = 1 / sqrt(mean(centred * centred, {1, 3}) + op.epsilon);
    Tensor y = centred * inverse_deviation * grouped.channels(x[1]) + grouped.channels(x[2]);
    if (op.silu) y = activation(Function::Silu, y);
    return {y.reshape(x[0].shape()).to(x[0].dtype()), centre.reshape({-1, op.groups}),
            inverse_deviation.reshape({-1, op.groups})};
  }

  Tensors operator()(const op::NormGrad& op) const {
    const Grouped grouped(op.forward, x[0]);
    const Tensor scale = grouped.channels(x[1]);
    const Tensor inverse_deviation = grouped.statistic(x[4]);
    const Tensor normalized = (grouped.values(x[0]) - grouped.statistic(x[3])) * inverse_deviation;
    Tensor dy = grouped.values(x[5]);
    if (op.forward.silu)
      dy = dy * activation(Function::SiluSlope, normalized * scale + grouped.channels(x[2]));
    const Tensor g = dy * scale;
    const Tensor dx = (g - mean(g, {1, 3}) - normalized * mean(g * normalized, {1, 3})) * inverse_deviation;
    return {dx.reshape(x[0].shape()).to(x[0].dtype()), sum(dy * normalized, {0, 1}).reshape({-1}),
            sum(dy, {0, 1}).reshape({-1})};
  }

  Tensors operator()(const op::AdamW& op) const {
    using enum op::AdamW::Scalar;
    const Tensors before(x.begin() + ScalarCount + 1, x.end());
    const auto toward = [](Tensor from, Tensor to, Operand rate) { return wide(from) + (to - from) * rate; };
    const Tensor gradient = x[ScalarCount] * x[GradientScale];
    const Tensor first = toward(before[1], gradient, 1 - op.beta1);
    const Tensor second = toward(before[2], gradient * gradient, 1 - op.beta2);
    const Tensor direction = first / (sqrt(second) * x[RootScale] + op.epsilon);
    Tensors after{before[0] - (direction * x[StepSize] + before[0] * x[Decay]), first, second};
    if (before.size() > 3) after.push_back(toward(before[3], after[0], x[AverageRate]));

    const Tensor index = bitcast(x[0].graph().iota(gradient.size()), DType::U32).reshape(gradient.shape());
    const Tensor random = hash(index + x[Key] + op.salt);
    for (std::size_t i = 0; i < after.size(); ++i) {
      if (before[i].dtype() == DType::BF16) {
        const Tensor word = i < 2 ? random : hash(random);
        const Tensor noise = (i % 2 == 0 ? word << 16 : word) >> 16;
        after[i] = bitcast((bitcast(after[i], DType::U32) + noise) >> 16 << 16, DType::F32).to(DType::BF16);
      }
      after[i] = where(x[Apply], after[i], before[i]);
    }
    return after;
  }

  Tensors operator()(const auto& /*op*/) const { return {}; }
};

}  // namespace

Tensors decompose(const Op& op, const Tensors& operands) { return std::visit(Decompositions{operands}, op); }

}  // namespace brume
