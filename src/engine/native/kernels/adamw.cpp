#include "engine/native/kernels/adamw.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/adamw.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Words hash(Words x) {
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(kWords, op::kHashFirst));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(kWords, op::kHashSecond));
  return hn::Xor(x, hn::ShiftRight<16>(x));
}

// Adding 16 random bits and cutting them off rounds up with a probability that keeps the mean.
template <class Count>
HWY_INLINE void store_rounded(Floats value, Words random, Bf16* to, Count lanes) {
  const hn::Rebind<std::uint16_t, hn::ScalableTag<float>> tag;
  const Words sum = hn::Add(hn::BitCast(kWords, value), hn::And(random, hn::Set(kWords, 0xffffU)));
  store_as_it_is(hn::BitCast(kHalves, hn::DemoteTo(tag, hn::BitCast(kInts, hn::ShiftRight<16>(sum)))), to,
                 lanes);
}

template <class Count>
HWY_INLINE void store_rounded(Floats value, Words /*random*/, float* to, Count lanes) {
  store(value, to, lanes);
}

// The call is a copy, so that the stores cannot alias it.
template <class Gradient, class State>
HWY_FLATTEN void update(const AdamWCall call, Index begin,
                        Index count) {  // NOLINT(performance-unnecessary-value-param)
  const Floats first_rate = splat(static_cast<float>(1 - call.op.beta1));
  const Floats second_rate = splat(static_cast<float>(1 - call.op.beta2));
  const Floats epsilon = splat(static_cast<float>(call.op.epsilon));
  const auto toward = [](Floats from, Floats to, Floats rate) {
    return hn::MulAdd(hn::Sub(to, from), rate, from);
  };
  for_vectors(count, [&](Index i, auto lanes) {
    const Index at = begin + i;
    const auto before = [&](int state) {
      return load(reinterpret_cast<const State*>(call.before[state]) + at, lanes);
    };
    const auto set = [&](int state, Floats value, Words random) {
      store_rounded(value, random, reinterpret_cast<State*>(call.after[state]) + at, lanes);
    };
    const Floats gradient = hn::Mul(load(reinterpret_cast<const Gradient*>(call.gradient) + at, lanes),
                                    splat(call.gradient_scale));
    const Floats first = toward(before(1), gradient, first_rate);
    const Floats second = toward(before(2), hn::Mul(gradient, gradient), second_rate);
    const Floats direction = hn::Div(first, hn::MulAdd(hn::Sqrt(second), splat(call.root_scale), epsilon));
    const Floats weight = hn::Sub(
        before(0), hn::MulAdd(direction, splat(call.step_size), hn::Mul(before(0), splat(call.decay))));

    const Words random = hash(hn::Add(hn::Iota(kWords, 0), hn::Set(kWords, at + call.key + call.op.salt)));
    const Words more_random = hash(random);
    set(0, weight, random);
    set(1, first, hn::ShiftRight<16>(random));
    set(2, second, more_random);
    if (call.after[3] != nullptr)
      set(3, toward(before(3), weight, splat(call.average_rate)), hn::ShiftRight<16>(more_random));
  });
}

void adamw(const AdamWCall& call) {
  if (!call.apply) {
    for (std::size_t i = 0; i < call.after.size(); ++i)
      if (call.after[i] != call.before[i])
        std::memcpy(call.after[i], call.before[i], call.count * size_of(call.state_type));
    return;
  }
  constexpr Index kPiece = 1 << 14;
#pragma omp parallel for schedule(dynamic) if (call.count > kPiece)
  for (Index begin = 0; begin < call.count; begin += kPiece) {
    with_float_type(call.gradient_type, [&]<class Gradient>(Gradient) {
      with_float_type(call.state_type, [&]<class State>(State) {
        update<Gradient, State>(call, begin, std::min(kPiece, call.count - begin));
      });
    });
  }
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

HWY_EXPORT(adamw);
void adamw(const AdamWCall& call) { HWY_DYNAMIC_DISPATCH(adamw)(call); }

}  // namespace brume::kernels
#endif
