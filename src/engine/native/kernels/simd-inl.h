// What all kernels share: loads and stores of either float type, and the activations. Highway compiles this
// once for each instruction set, which is why the guard toggles.
#if defined(BRUME_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRUME_SIMD_INL_H
#undef BRUME_SIMD_INL_H
#else
#define BRUME_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <numbers>
#include <type_traits>

#include "base/shape.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Bf16 = hwy::bfloat16_t;
inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<std::int32_t> kInts;
inline constexpr hn::ScalableTag<std::uint32_t> kWords;
inline constexpr hn::Rebind<Bf16, hn::ScalableTag<float>> kHalves;
inline constexpr Index kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<std::uint32_t>>;
using AllLanes = std::integral_constant<Index, kLanes>;

// Work on fewer elements than this is not worth waking the other threads for.
inline constexpr Index kParallelFrom = 1 << 14;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }

// As many elements of T as there are lanes.
template <class T>
using Stored = hn::Rebind<T, hn::ScalableTag<float>>;

// `lanes` is AllLanes, or the count of a last, short vector, whose other lanes read as zero.
template <class T, class Count>
HWY_INLINE hn::Vec<Stored<T>> load_as_stored(const T* from, Count lanes) {
  return std::is_same_v<Count, AllLanes> ? hn::LoadU(Stored<T>(), from) : hn::LoadN(Stored<T>(), from, lanes);
}

template <class T, class Count>
HWY_INLINE void store_as_it_is(hn::Vec<Stored<T>> values, T* to, Count lanes) {
  if constexpr (std::is_same_v<Count, AllLanes>)
    hn::StoreU(values, Stored<T>(), to);
  else
    hn::StoreN(values, Stored<T>(), to, lanes);
}

template <class T, class Count = AllLanes>
HWY_INLINE Floats load(const T* from, Count lanes = {}) {
  const auto values = load_as_stored(from, lanes);
  if constexpr (std::is_same_v<T, Bf16>)
    return hn::PromoteTo(kFloats, values);
  else if constexpr (std::is_same_v<T, std::uint8_t>)
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, values));
  else
    return values;
}

template <class T, class Count = AllLanes>
HWY_INLINE void store(Floats values, T* to, Count lanes = {}) {
  if constexpr (std::is_same_v<T, Bf16>)
    store_as_it_is(hn::DemoteTo(kHalves, values), to, lanes);
  else
    store_as_it_is(values, to, lanes);
}

// Calls body(first element, lanes) for each vector of `count` elements.
template <class Body>
HWY_INLINE void for_vectors(Index count, const Body& body) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, AllLanes{});
  if (i < count) body(i, count - i);
}

// Calls body with a value of the C++ type that holds `dtype`, which is F32 or BF16.
template <class Body>
HWY_INLINE void with_float_type(DType dtype, const Body& body) {
  if (dtype == DType::BF16)
    body(Bf16{});
  else
    body(float{});
}

// Coefficients from the highest power down.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// 2^x for x up to 128, within 2e-7. It is exactly zero from -127 down, and NaN stays NaN.
HWY_INLINE Floats exp2(Floats x) {
  x = hn::Max(splat(-127), x);
  // Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent.
  const Floats shifter = splat(0x1.8p23F + 127);
  const Floats shifted = hn::Add(x, shifter);
  const Floats fraction = hn::Sub(x, hn::Sub(shifted, shifter));
  const Floats whole_power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, shifted)));
  constexpr float kSlope = 6.93147004e-1F;  // NOLINT(modernize-use-std-numbers): fitted, so not quite ln 2
  return hn::Mul(whole_power, polynomial(fraction, 1.32647272e-3F, 9.67151299e-3F, 5.55073358e-2F,
                                         2.40222424e-1F, kSlope, 1.0F));
}

HWY_INLINE Floats exp(Floats x) {
  return exp2(hn::Min(splat(128), hn::Mul(x, splat(std::numbers::log2e_v<float>))));
}

HWY_INLINE Floats sigmoid(Floats x) { return hn::Div(splat(1), hn::Add(splat(1), exp(hn::Neg(x)))); }
HWY_INLINE Floats silu(Floats x) { return hn::Mul(x, sigmoid(x)); }

HWY_INLINE Floats silu_slope(Floats x) {
  const Floats s = sigmoid(x);
  return hn::MulAdd(hn::Mul(x, s), hn::Sub(splat(1), s), s);
}

}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
