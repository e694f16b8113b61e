// The graph's element-wise functions, on the registers of a loop.
#if defined(BRUME_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRUME_FUNCTIONS_INL_H
#undef BRUME_FUNCTIONS_INL_H
#else
#define BRUME_FUNCTIONS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <utility>

#include "engine/native/kernels/loop.h"
#include "engine/native/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {

// The standard normal distribution, within 1e-7 (Abramowitz and Stegun, 26.2.17).
struct Normal {
  Floats density;
  Floats cumulative;

  HWY_INLINE explicit Normal(Floats x) {
    const Floats t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
    density =
        hn::Mul(splat(0.39894228F), exp2(hn::Mul(hn::Mul(x, x), splat(-std::numbers::log2e_v<float> / 2))));
    const Floats tail = hn::Mul(hn::Mul(density, t), polynomial(t, 1.330274429F, -1.821255978F, 1.781477937F,
                                                                -0.356563782F, 0.31938153F));
    cumulative = hn::IfNegativeThenElse(x, tail, hn::Sub(splat(1), tail));
  }
};

HWY_INLINE Floats tanh_gelu_gate(Floats x) {
  return sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), kTanhGeluCubic, kTanhGeluLinear)));
}

// One instruction's registers. The result may be one of the arguments.
struct Registers {
  const float* a;
  const float* b;
  const float* c;
  float* result;
  Index count;

  // Applies a function of one to three vectors, whose lanes are read as those of `tag`.
  template <class Tag, class Apply>
  HWY_INLINE void map(Tag tag, const Apply& apply) const {
    using V = hn::Vec<Tag>;
    const Registers at = *this;  // which the stores cannot alias
    for (Index i = 0; i < at.count; i += kLanes) {
      const auto read = [&](const float* from) { return hn::BitCast(tag, load(from + i)); };
      if constexpr (std::is_invocable_v<Apply, V>)
        store(hn::BitCast(kFloats, apply(read(at.a))), at.result + i);
      else if constexpr (std::is_invocable_v<Apply, V, V>)
        store(hn::BitCast(kFloats, apply(read(at.a), read(at.b))), at.result + i);
      else
        store(hn::BitCast(kFloats, apply(read(at.a), read(at.b), read(at.c))), at.result + i);
    }
  }
};

// Bool is held as the integers 0 and 1.
template <class Tag>
void apply_to_numbers(Tag tag, Function function, DType to, const Registers& registers) {
  using V = hn::Vec<Tag>;
  constexpr bool kIsFloat = std::is_same_v<hn::TFromD<Tag>, float>;
  const auto truth = [&](auto mask) {
    return hn::ShiftRight<31>(hn::BitCast(kWords, hn::VecFromMask(tag, mask)));
  };
  const auto map = [&](const auto& apply) { registers.map(tag, apply); };
  using enum Function;
  if (function == Add) map([](V a, V b) { return hn::Add(a, b); });
  if (function == Subtract) map([](V a, V b) { return hn::Sub(a, b); });
  if (function == Multiply) map([](V a, V b) { return hn::Mul(a, b); });
  if (function == Maximum) map([](V a, V b) { return hn::Max(a, b); });
  if (function == Minimum) map([](V a, V b) { return hn::Min(a, b); });
  if (function == Less) map([&](V a, V b) { return truth(hn::Lt(a, b)); });
  if (function == Equal) map([&](V a, V b) { return truth(hn::Eq(a, b)); });
  if (function != Convert) return;
  if (to == DType::Bool) {
    map([&](V a) { return truth(hn::Ne(a, hn::Zero(tag))); });
  } else if (is_float(to) == kIsFloat) {
    map([](V a) { return a; });
  } else if constexpr (!kIsFloat) {
    map([](V a) { return hn::ConvertTo(kFloats, a); });
  } else if (to == DType::I32) {
    map([](V a) { return hn::ConvertTo(kInts, a); });
  } else {
    map([](V a) { return hn::ConvertTo(kWords, a); });
  }
}

inline void apply(const Loop::Instruction& instruction, const Registers& registers) {
  const auto floats = [&](const auto& function) { registers.map(kFloats, function); };
  const auto words = [&](const auto& function) { registers.map(kWords, function); };
  switch (instruction.function) {
    using enum Function;
    case Divide:
      floats([](Floats a, Floats b) { return hn::Div(a, b); });
      break;
    case Exp:
      floats([](Floats x) { return exp(x); });
      break;
    case Log:
      floats([](Floats x) { return hn::Log(kFloats, x); });
      break;
    case Sqrt:
      floats([](Floats x) { return hn::Sqrt(x); });
      break;
    case Sin:
      floats([](Floats x) { return hn::Sin(kFloats, x); });
      break;
    case Cos:
      floats([](Floats x) { return hn::Cos(kFloats, x); });
      break;
    case Erf:
      floats([](Floats x) {
        return hn::MulSub(splat(2), Normal(hn::Mul(x, splat(std::numbers::sqrt2_v<float>))).cumulative,
                          splat(1));
      });
      break;
    case Silu:
      floats([](Floats x) { return silu(x); });
      break;
    case SiluSlope:
      floats([](Floats x) { return silu_slope(x); });
      break;
    case Gelu:
      floats([](Floats x) { return hn::Mul(x, Normal(x).cumulative); });
      break;
    case GeluSlope:
      floats([](Floats x) {
        const Normal normal(x);
        return hn::MulAdd(x, normal.density, normal.cumulative);
      });
      break;
    case TanhGelu:
      floats([](Floats x) { return hn::Mul(x, tanh_gelu_gate(x)); });
      break;
    case TanhGeluSlope:
      floats([](Floats x) {
        const Floats gate = tanh_gelu_gate(x);
        const Floats steepness = polynomial(hn::Mul(x, x), 3 * kTanhGeluCubic, kTanhGeluLinear);
        return hn::MulAdd(hn::Mul(hn::Mul(gate, hn::Sub(splat(1), gate)), x), steepness, gate);
      });
      break;
    case Xor:
      words([](Words a, Words b) { return hn::Xor(a, b); });
      break;
    case ShiftLeft:
      words([](Words a, Words b) { return hn::Shl(a, b); });
      break;
    case ShiftRight:
      words([](Words a, Words b) { return hn::Shr(a, b); });
      break;
    case Bitcast:
      words([](Words a) { return a; });
      break;
    case Select:
      words([](Words a, Words b, Words c) { return hn::IfThenElse(hn::Eq(a, hn::Zero(kWords)), c, b); });
      break;
    default:
      if (is_float(instruction.from))
        apply_to_numbers(kFloats, instruction.function, instruction.to, registers);
      else if (instruction.from == DType::I32)
        apply_to_numbers(kInts, instruction.function, instruction.to, registers);
      else
        apply_to_numbers(kWords, instruction.function, instruction.to, registers);
  }
}

}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
