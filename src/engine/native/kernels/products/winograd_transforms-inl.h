// Winograd's F(4, 3) evaluates polynomials at 0, a, -a, b, -b and infinity (Lavin and Gray, 2016). These a
// and b round several times less than the usual 1 and 2.
#if defined(BRUME_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRUME_WINOGRAD_TRANSFORMS_INL_H
#undef BRUME_WINOGRAD_TRANSFORMS_INL_H
#else
#define BRUME_WINOGRAD_TRANSFORMS_INL_H
#endif

#include "engine/native/kernels/products/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE::transforms {

template <std::size_t Count>
using Line = std::array<Floats, Count>;

inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kAA = kA * kA;
inline constexpr float kBB = kB * kB;
// One over the product of a point's distances from the others.
inline constexpr float kAtZero = 1 / (kAA * kBB);
inline constexpr float kAtA = 1 / (2 * kAA * (kAA - kBB));
inline constexpr float kAtB = 1 / (2 * kBB * (kBB - kAA));

HWY_INLINE Floats times(float factor, Floats x) { return hn::Mul(splat(factor), x); }
HWY_INLINE Floats plus(Floats sum, float factor, Floats x) { return hn::MulAdd(splat(factor), x, sum); }

// Each point's coefficients are those of the polynomial whose roots are all the others.
struct OfInput {
  static constexpr std::size_t kFrom = 6;
  HWY_INLINE static Line<6> apply(const Line<6>& d) {
    const Floats even_a = plus(d[4], -kBB, d[2]);
    const Floats odd_a = plus(d[3], -kBB, d[1]);
    const Floats even_b = plus(d[4], -kAA, d[2]);
    const Floats odd_b = plus(d[3], -kAA, d[1]);
    return {plus(plus(d[4], -kAA - kBB, d[2]), kAA * kBB, d[0]),
            plus(even_a, kA, odd_a),
            plus(even_a, -kA, odd_a),
            plus(even_b, kB, odd_b),
            plus(even_b, -kB, odd_b),
            plus(plus(d[5], -kAA - kBB, d[3]), kAA * kBB, d[1])};
  }
};

struct OfKernel {
  static constexpr std::size_t kFrom = 3;
  HWY_INLINE static Line<6> apply(const Line<3>& g) {
    const Floats even_a = plus(times(kAtA, g[0]), kAtA * kAA, g[2]);
    const Floats even_b = plus(times(kAtB, g[0]), kAtB * kBB, g[2]);
    return {times(kAtZero, g[0]),          plus(even_a, kAtA * kA, g[1]),  plus(even_a, -kAtA * kA, g[1]),
            plus(even_b, kAtB * kB, g[1]), plus(even_b, -kAtB * kB, g[1]), g[2]};
  }
};

struct ToOutput {
  static constexpr std::size_t kFrom = 6;
  HWY_INLINE static Line<4> apply(const Line<6>& m) {
    const Floats even_a = hn::Add(m[1], m[2]);
    const Floats odd_a = hn::Sub(m[1], m[2]);
    const Floats even_b = hn::Add(m[3], m[4]);
    const Floats odd_b = hn::Sub(m[3], m[4]);
    return {hn::Add(hn::Add(m[0], even_a), even_b), plus(times(kA, odd_a), kB, odd_b),
            plus(times(kAA, even_a), kBB, even_b), plus(plus(m[5], kAA * kA, odd_a), kBB * kB, odd_b)};
  }
};

// The transpose of ToOutput.
struct OfOutputGradient {
  static constexpr std::size_t kFrom = 4;
  HWY_INLINE static Line<6> apply(const Line<4>& y) {
    const Floats even_a = plus(y[0], kAA, y[2]);
    const Floats odd_a = plus(y[1], kAA, y[3]);
    const Floats even_b = plus(y[0], kBB, y[2]);
    const Floats odd_b = plus(y[1], kBB, y[3]);
    return {y[0],
            plus(even_a, kA, odd_a),
            plus(even_a, -kA, odd_a),
            plus(even_b, kB, odd_b),
            plus(even_b, -kB, odd_b),
            y[3]};
  }
};

// The transpose of OfKernel.
struct ToKernelGradient {
  static constexpr std::size_t kFrom = 6;
  HWY_INLINE static Line<3> apply(const Line<6>& u) {
    const Floats even_a = hn::Add(u[1], u[2]);
    const Floats even_b = hn::Add(u[3], u[4]);
    return {plus(plus(times(kAtZero, u[0]), kAtA, even_a), kAtB, even_b),
            plus(times(kAtA * kA, hn::Sub(u[1], u[2])), kAtB * kB, hn::Sub(u[3], u[4])),
            plus(plus(u[5], kAtA * kAA, even_a), kAtB * kBB, even_b)};
  }
};

// The three transforms along time, which make kFrames frames from kPoints products.
struct FourFrames {
  static constexpr Index kFrames = 4, kPoints = 6, kTaps = 3;
  HWY_INLINE static Line<6> of_input(const Line<6>& d) { return OfInput::apply(d); }
  HWY_INLINE static Line<6> of_kernel(const Line<3>& g) { return OfKernel::apply(g); }
  HWY_INLINE static Line<4> to_output(const Line<6>& m) { return ToOutput::apply(m); }
};

// F(2, 3), at 0, 1, -1 and infinity.
struct TwoFrames {
  static constexpr Index kFrames = 2, kPoints = 4, kTaps = 3;
  HWY_INLINE static Line<4> of_input(const Line<4>& d) {
    return {hn::Sub(d[0], d[2]), hn::Add(d[1], d[2]), hn::Sub(d[2], d[1]), hn::Sub(d[3], d[1])};
  }
  HWY_INLINE static Line<4> of_kernel(const Line<3>& g) {
    const Floats even = times(0.5F, hn::Add(g[0], g[2]));
    return {g[0], plus(even, 0.5F, g[1]), plus(even, -0.5F, g[1]), g[2]};
  }
  HWY_INLINE static Line<2> to_output(const Line<4>& m) {
    return {hn::Add(m[0], hn::Add(m[1], m[2])), hn::Add(m[3], hn::Sub(m[1], m[2]))};
  }
};

// The plain sum over the taps.
template <Index Taps>
struct OneFrame {
  static constexpr Index kFrames = 1, kPoints = Taps, kTaps = Taps;
  HWY_INLINE static Line<Taps> of_input(const Line<Taps>& d) { return d; }
  HWY_INLINE static Line<Taps> of_kernel(const Line<Taps>& g) { return g; }
  HWY_INLINE static Line<1> to_output(const Line<Taps>& m) {
    Floats sum = m[0];
    for (Index i = 1; i < Taps; ++i) sum = hn::Add(sum, m[i]);
    return {sum};
  }
};

// Applies a transform down the columns of the square get(row, column), then along its rows, into put.
template <class Transform, class Get, class Put>
HWY_INLINE void both_ways(const Get& get, const Put& put) {
  constexpr Index kFrom = Transform::kFrom;
  using Result = decltype(Transform::apply({}));
  constexpr Index kTo = std::tuple_size_v<Result>;
  std::array<Line<kFrom>, kTo> halfway;
#pragma GCC unroll 6
  for (Index column = 0; column < kFrom; ++column) {
    Line<kFrom> line;
#pragma GCC unroll 6
    for (Index row = 0; row < kFrom; ++row) line[row] = get(row, column);
    const Result result = Transform::apply(line);
#pragma GCC unroll 6
    for (Index row = 0; row < kTo; ++row) halfway[row][column] = result[row];
  }
#pragma GCC unroll 6
  for (Index row = 0; row < kTo; ++row) {
    const Result result = Transform::apply(halfway[row]);
#pragma GCC unroll 6
    for (Index column = 0; column < kTo; ++column) put(row, column, result[column]);
  }
}

}  // namespace brume::kernels::HWY_NAMESPACE::transforms
HWY_AFTER_NAMESPACE();

#endif
