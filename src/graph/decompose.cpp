#include "graph/decompose.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/attention_piece.h"
#include "graph/float8.h"
#include "graph/formulas.h"
#include "graph/rounding.h"

namespace brume {
namespace {

Tensor wide(Tensor x) { return x.to(DType::F32); }

Tensor activation(Function function, Tensor x) {
  using enum Function;
  if (function == Silu || function == SiluSlope) {
    const Tensor sigmoid = 1 / (1 + exp(x * -1));
    return function == Silu ? x * sigmoid : sigmoid * (1 + x * (1 - sigmoid));
  }
  if (function == TanhGelu || function == TanhGeluSlope) {
    const Tensor sigmoid = 1 / (1 + exp(x * (-kTanhGeluLinear - x * x * kTanhGeluCubic)));
    if (function == TanhGelu) return x * sigmoid;
    return sigmoid * (1 + x * (1 - sigmoid) * (kTanhGeluLinear + x * x * (3 * kTanhGeluCubic)));
  }
  if (function == Gelu) return x * (0.5 + 0.5 * apply(Erf, x / std::numbers::sqrt2));
  // Mirrored, so that it is not shared with the forward pass. A barrier would copy x out of a gated layer.
  const Tensor cumulative = 0.5 - 0.5 * apply(Erf, x / -std::numbers::sqrt2);
  return cumulative + x * exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

// A norm's statistics are taken over the positions first, for each channel, and then over each group. That
// way the large tensor is never reshaped, so it is read in order and stays sharded as it is.
class NormAxes {
 public:
  NormAxes(const op::Norm& op, Tensor x)
      : positions_(axis_range(op.sample_axes, x.rank() - 1)),
        statistic_(x.shape().begin(), x.shape().begin() + op.sample_axes),
        by_channel_(x.shape()) {
    for (const int axis : positions_) by_channel_[axis] = 1;
    statistic_.push_back(op.groups);
  }

  [[nodiscard]] bool has_positions() const { return !positions_.empty(); }

  // Both means in one pass, by bands of rows first so that a GPU has enough of them to work on.
  [[nodiscard]] std::pair<Tensor, Tensor> over_positions(Tensor a, Tensor b) const {
    constexpr Index kBand = 256;  // positions
    if (!has_positions()) return {a, b};
    const int axis = positions_.front();
    const Index count = a.size() / element_count(by_channel_);
    const Index rows =
        std::gcd(a.dim(axis), std::bit_floor<std::uint64_t>(ceil_div(kBand * a.dim(axis), count)));
    Shape banded = a.shape();
    banded[axis] /= rows;
    TensorType sums{DType::F32, by_channel_};
    sums.shape.insert(sums.shape.begin() + axis, banded[axis]);
    banded.insert(banded.begin() + axis + 1, rows);
    const Tensors bands = a.graph().add(op::Reduce{Reduction::Sum}, {a.reshape(banded), b.reshape(banded)},
                                        std::vector(2, sums));
    const auto finish = [&](Tensor x) {
      return sum(x, {axis}).reshape(by_channel_) * (1 / static_cast<double>(count));
    };
    return {finish(bands[0]), finish(bands[1])};
  }

  [[nodiscard]] Tensor first_position(Tensor x) const {
    for (const int axis : positions_) x = slice(x, axis, 0, 1);
    return x;
  }

  // Between [samples..., 1..., channels] and [samples..., groups].
  [[nodiscard]] Tensor over_groups(Tensor x) const {
    return mean(x.reshape(grouped(group_size())), {-1}).reshape(statistic_);
  }
  [[nodiscard]] Tensor to_channels(Tensor statistic) const {
    Shape shape = by_channel_;
    if (statistic_.back() == 1) {  // it broadcasts as it is
      shape.back() = 1;
      return statistic.reshape(shape);
    }
    return statistic.reshape(grouped(1)).broadcast(grouped(group_size())).reshape(shape);
  }

 private:
  [[nodiscard]] Index group_size() const { return by_channel_.back() / statistic_.back(); }
  [[nodiscard]] Shape grouped(Index last) const {
    Shape shape = statistic_;
    if (shape.back() == 1) shape.pop_back();
    shape.push_back(last);
    return shape;
  }

  Axes positions_;
  Shape statistic_;
  Shape by_channel_;
};

// Gradients repeat some of the forward pass's float32 arithmetic, behind barriers. Without them a compiler
// keeps those values in memory instead, which takes several times as long as computing them.
struct Decompositions {
  const Tensors& x;
  DType result;

  Tensors operator()(const op::Map& op) const {
    if (op.function < Function::Silu) return {};
    const bool repeats = op.function == Function::SiluSlope || op.function == Function::TanhGeluSlope;
    return {activation(op.function, wide(repeats ? barrier(x)[0] : x[0])).to(x[0].dtype())};
  }

  Tensors operator()(const op::Attention& op) const {
    const Tensors results = AttentionPiece(op, x).forward();
    return {results[0].to(x[0].dtype()), results[1]};
  }

  Tensors operator()(const op::AttentionGrad& op) const {
    Tensors results = AttentionPiece(op.forward, x).backward(*(x.end() - 3), *(x.end() - 2), x.back());
    for (Tensor& result : results) result = result.to(x[0].dtype());
    return results;
  }

  Tensors operator()(const op::Norm& op) const {
    const NormAxes axes(op, x[0]);
    Tensor channel_mean = wide(x[0]);
    Tensor channel_variance = x[0].graph().fill(0);
    if (axes.has_positions()) {
      // In one pass. Measuring from the first value keeps a large mean from cancelling the variance away.
      const Tensor first = wide(axes.first_position(x[0]));
      const Tensor offsets = x[0] - first;
      const auto [mean_offset, mean_square] = axes.over_positions(offsets, offsets * offsets);
      channel_mean = first + mean_offset;
      channel_variance = maximum(mean_square - mean_offset * mean_offset, 0.0);
    }
    Tensor centre = axes.over_groups(channel_mean);
    if (!op.centred) centre = x[0].graph().fill(0, centre.type());
    const Tensor apart = channel_mean - axes.to_channels(centre);
    const Tensor inverse_deviation =
        1 / sqrt(axes.over_groups(apart * apart + channel_variance) + op.epsilon);
    Tensor y = (x[0] - axes.to_channels(centre)) * axes.to_channels(inverse_deviation) * x[1] + x[2];
    if (op.silu) y = activation(Function::Silu, y);
    return {y.to(x[0].dtype()), centre, inverse_deviation};
  }

  Tensors operator()(const op::NormGrad& op) const {
    const NormAxes axes(op.forward, x[0]);
    Tensors held{x[0], x[5], axes.to_channels(x[3]), axes.to_channels(x[4])};
    const auto read_again = [&] {
      held = barrier(held);
      const Tensor normalized = (held[0] - held[2]) * held[3];
      const Tensor dy = wide(held[1]);
      return std::pair{normalized,
                       op.forward.silu ? dy * activation(Function::SiluSlope, normalized * x[1] + x[2]) : dy};
    };
    auto [normalized, dy] = read_again();
    const auto [dshift, dscale] = axes.over_positions(dy, dy * normalized);
    if (axes.has_positions()) std::tie(normalized, dy) = read_again();
    const auto group_mean = [&](Tensor each) { return axes.to_channels(axes.over_groups(each * x[1])); };
    const Tensor centred = op.forward.centred ? dy * x[1] - group_mean(dshift) : dy * x[1];
    const Tensor dx = (centred - normalized * group_mean(dscale)) * held[3];
    const auto total = [&](Tensor each) {
      const auto positions = static_cast<double>(sizes_of(op.forward, x[0].shape()).positions);
      return sum(each, axis_range(0, each.rank() - 1)).reshape({-1}) * positions;
    };
    return {barrier({dx.to(x[0].dtype())})[0], total(dscale), total(dshift)};
  }

  Tensors operator()(const op::Rotate& op) const {
    const Index pairs = x[0].dim(3) / 2;
    const Tensors z = split(wide(x[0]).reshape({x[0].dim(0), x[0].dim(1), -1, pairs, 2}), -1, {1, 1});
    const Tensors turn = split(x[1].reshape({-1, 1, pairs, 2}), -1, {1, 1});
    const Tensor sine = op.conjugate ? turn[1] * -1 : turn[1];
    const Tensor y = concat({z[0] * turn[0] - z[1] * sine, z[1] * turn[0] + z[0] * sine}, -1);
    return {y.to(x[0].dtype()).reshape(x[0].shape())};
  }

  Tensors operator()(const op::Dequantize& /*op*/) const {
    Shape blocks = x[1].shape();
    blocks.push_back(1);
    const Tensor steps = x[1].reshape(blocks);
    blocks.back() = -1;
    return {((wide(x[0]) - op::Dequantize::kZero).reshape(blocks) * steps).to(result).reshape(x[0].shape())};
  }

  Tensors operator()(const op::RoundToFloat8& op) const {
    const Tensor scale = float8_scale(x[0], format_of(op));
    return {(nearest_float8(x[0] / scale, format_of(op)) * scale).to(result)};
  }

  Tensors operator()(const op::AdamW& op) const {
    using enum op::AdamW::Scalar;
    const Tensors before(x.begin() + ScalarCount + 1, x.end());
    const Tensor gradient = x[ScalarCount] * x[GradientScale];
    const Tensor first = toward(before[1], gradient, 1 - op.beta1);
    const Tensor second = toward(before[2], gradient * gradient, 1 - op.beta2);
    const Tensor direction = first / (sqrt(second) * x[RootScale] + op.epsilon);
    Tensors after{before[0] - (direction * x[StepSize] + before[0] * x[Decay]), first, second};
    if (before.size() > 3) after.push_back(toward(before[3], after[0], x[AverageRate]));

    const Tensor random = random_bits(gradient.shape(), x[Key] + op.salt);
    for (std::size_t i = 0; i < after.size(); ++i) {
      if (before[i].dtype() == DType::BF16) {
        const Tensor word = i < 2 ? random : hash(random);
        after[i] = round_to_bfloat16(after[i], (i % 2 == 0 ? word << 16 : word) >> 16);
      }
      after[i] = where(x[Apply], after[i], before[i]);
    }
    return after;
  }

  Tensors operator()(const auto& /*op*/) const { return {}; }
};

}  // namespace

Tensors decompose(const Node& node, const Tensors& operands) {
  return std::visit(Decompositions{operands, node.types[0].dtype}, node.op);
}

}  // namespace brume
