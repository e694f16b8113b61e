#include "graph/float8.h"

#include <bit>
#include <cmath>
#include <limits>

#include "graph/formulas.h"

namespace brume {
namespace {

constexpr int kFractionBits = std::numeric_limits<float>::digits - 1;

// The bits of a float32 -> the power of two that they start with.
Tensor leading_power(Tensor bits) { return bitcast(bits >> kFractionBits << kFractionBits, DType::F32); }

}  // namespace

Tensor float8_scale(Tensor x, Float8Format format) {
  // Carries into the exponent from any fraction that is above the format's largest.
  constexpr std::uint32_t kCarry =
      std::bit_cast<std::uint32_t>(2.0F) - std::bit_cast<std::uint32_t>(Float8Format::kLargestFraction) - 1;
  const Tensor largest = reduce(Reduction::Max, magnitude(x), axis_range(0, x.rank())).reshape({});
  const Tensor least = maximum(largest, Float8Format::kLeastMagnitude) * std::ldexp(1, -format.most_exponent);
  return where(less(largest, std::numeric_limits<double>::infinity()),
               leading_power(bitcast(least, DType::U32) + kCarry), largest);
}

// Added to a number whose last bit is worth one of the format's steps, x is rounded by float32 itself. The
// casts keep an engine from carrying more precision than that.
Tensor nearest_float8(Tensor x, Float8Format format) {
  const Tensor normal = maximum(magnitude(x), std::ldexp(1, format.least_exponent));
  const Tensor large =
      leading_power(bitcast(normal, DType::U32)) * std::ldexp(1.5, kFractionBits - format.fraction_bits);
  return bitcast(bitcast(x + large, DType::U32), DType::F32) - large;
}

}  // namespace brume
