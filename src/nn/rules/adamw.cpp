#include "graph/formulas.h"
#include "nn/rules/rules.h"

namespace brume::rules {
namespace {

class AdamW : public UpdateRule {
 public:
  [[nodiscard]] std::vector<StateBuffer> state_of(const Parameter& parameter) const override {
    return {beside(parameter, kFirstMoment), beside(parameter, kSecondMoment)};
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
    return {beside(parameter, kFirstMoment, codes), beside(parameter, kSecondMoment, codes),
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
    const Tensor direction = first / (root * weight.scalar(op::AdamW::RootScale) + settings.epsilon);
    weight.move_weight(direction.reshape(shape) * weight.scalar(op::AdamW::StepSize) +
                       weight.get(0) * weight.scalar(op::AdamW::Decay));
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

}  // namespace

std::unique_ptr<UpdateRule> adamw() { return std::make_unique<AdamW>(); }
std::unique_ptr<UpdateRule> adamw_8bit() { return std::make_unique<AdamW8Bit>(); }

}  // namespace brume::rules
