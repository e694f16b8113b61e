#include "nn/quantization.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/op.h"

namespace brume {
namespace {

constexpr Index kLongestBlock = 64;
constexpr float kLevels = 127;  // on each side of zero
constexpr float kLeastStep = 1e-30F;

template <class T>
void quantize_blocks(const T* weights, const Quantized& result) {
  const Index blocks = result.steps.size();
  const Index length = result.codes.size() / blocks;
  std::uint8_t* codes = result.codes.values<std::uint8_t>().data();
  BFloat16* steps = result.steps.values<BFloat16>().data();
#pragma omp parallel for if (blocks > 1000)
  for (Index block = 0; block < blocks; ++block) {
    const T* from = weights + block * length;
    std::uint8_t* to = codes + block * length;
    float largest = 0;
#pragma omp simd reduction(max : largest)
    for (Index i = 0; i < length; ++i) {
      const float size = std::abs(static_cast<float>(from[i]));
      largest = size > largest ? size : largest;
    }
    // Rounding the step moves the largest code by less than a half, so it stays in range.
    steps[block] = BFloat16(std::max(largest / kLevels, kLeastStep));
    const float inverse = 1 / static_cast<float>(steps[block]);
#pragma omp simd
    for (Index i = 0; i < length; ++i)
      to[i] =
          static_cast<std::uint8_t>(static_cast<float>(from[i]) * inverse + (op::Dequantize::kZero + 0.5F));
  }
}

}  // namespace

TensorType steps_type(Shape weights) {
  weights.back() /= std::gcd(weights.back(), kLongestBlock);
  return {DType::BF16, weights};
}

Quantized quantize(const Array& weights) {
  const Quantized result{Array(DType::U8, weights.shape()),
                         Array(DType::BF16, steps_type(weights.shape()).shape)};
  if (weights.dtype() == DType::BF16) {
    quantize_blocks(weights.values<BFloat16>().data(), result);
  } else {
    quantize_blocks(weights.to(DType::F32).values<float>().data(), result);
  }
  return result;
}

}  // namespace brume
