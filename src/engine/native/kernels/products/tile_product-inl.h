// Products of small matrices that lie in the cache.
#if defined(BRUME_TILE_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRUME_TILE_PRODUCT_INL_H
#undef BRUME_TILE_PRODUCT_INL_H
#else
#define BRUME_TILE_PRODUCT_INL_H
#endif

#include <algorithm>
#include <array>

#include "engine/native/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {

// The factors are made of 32-bit units along the axis that is summed over: one float, or two bfloat16 values
// for the processor's dot product of pairs. Both are passed as floats.
template <class T>
inline constexpr Index kPerUnit = 4 / sizeof(T);

// Six rows by this many vectors of sums fill the registers.
inline constexpr Index kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr Index kTileRows = 6;

// c[m][n] = sum over k of a[m, k] * b[k][n]. Strides count units.
struct TileProduct {
  const float* a;
  Index a_row_stride;
  Index a_unit_stride;
  const float* b;
  Index b_stride;
  float* c;
  Index c_stride;
  Index units;
  bool accumulate = false;      // adds to c
  const float* bias = nullptr;  // [n], added otherwise
};

// Memory that a later product reads. Each step of a tile asks for a little more of it, where the wait hides
// behind the arithmetic; asked for in bursts, it would stall the processor.
template <std::size_t Streams>
struct Ahead {
  std::array<const float*, Streams> next;
  std::array<Index, Streams> steps;  // in floats

  HWY_INLINE void fetch() {
#pragma GCC unroll 2
    for (std::size_t i = 0; i < Streams; ++i) __builtin_prefetch(next[i] += steps[i], 0, 2);
  }
};

template <>
struct Ahead<0> {
  void fetch() {}
};

template <class T>
HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::MulAdd(a, b, sum);
  } else {
    const hn::ScalableTag<Bf16> pairs;
    Floats odd = splat(0);
    sum = hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(pairs, a), hn::BitCast(pairs, b), sum, odd);
    return hn::RearrangeToOddPlusEven(sum, odd);
  }
}

// Goes down `tiles` tiles from `row`, and returns the row after them.
template <class T, Index Rows, Index Vectors, std::size_t Streams>
HWY_NOINLINE Index multiply_tiles(const TileProduct& shared, Index row, Index tiles, Index column,
                                  Ahead<Streams>& shared_ahead) {
  const TileProduct product = shared;  // which the stores cannot alias
  Ahead<Streams> ahead = shared_ahead;
  const auto for_sums = [](const auto& body) {
#pragma GCC unroll 24
    for (Index i = 0; i < Rows * Vectors; ++i) body(i, i / Vectors, i % Vectors * kLanes);
  };
  for (; tiles > 0; --tiles, row += Rows) {
    const float* a = product.a + row * product.a_row_stride;
    const float* b = product.b + column;
    float* c = product.c + row * product.c_stride + column;
    std::array<Floats, Rows * Vectors> sums;
    for_sums([&](Index i, Index, Index) { sums[i] = splat(0); });
#pragma GCC unroll 2
    for (Index left = product.units; left > 0; --left, a += product.a_unit_stride, b += product.b_stride) {
      ahead.fetch();
      for_sums([&](Index i, Index m, Index n) {
        sums[i] = multiply_add<T>(splat(a[m * product.a_row_stride]), load(b + n), sums[i]);
      });
    }
    if (product.accumulate)
      for_sums(
          [&](Index i, Index m, Index n) { sums[i] = hn::Add(sums[i], load(c + m * product.c_stride + n)); });
    else if (product.bias)
      for_sums([&](Index i, Index, Index n) { sums[i] = hn::Add(sums[i], load(product.bias + column + n)); });
    for_sums([&](Index i, Index m, Index n) { store(sums[i], c + m * product.c_stride + n); });
  }
  shared_ahead = ahead;
  return row;
}

template <class T, Index Vectors = kTileVectors>
HWY_INLINE void multiply_columns(const TileProduct& product, Index rows, Index column, Index vectors,
                                 auto& ahead) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) {
      multiply_columns<T, Vectors - 1>(product, rows, column, vectors, ahead);
      return;
    }
  }
  // Eight rows are two tiles of four, since a tile of two cannot hide the latency of its sums.
  const Index full = rows / kTileRows - (rows > kTileRows && rows % kTileRows == 2 ? 1 : 0);
  Index row = full > 0 ? multiply_tiles<T, kTileRows, Vectors>(product, 0, full, column, ahead) : 0;
  if (rows - row >= 4) row = multiply_tiles<T, 4, Vectors>(product, row, (rows - row) / 4, column, ahead);
  if (row < rows) multiply_tiles<T, 1, Vectors>(product, row, rows - row, column, ahead);
}

// The columns are rounded up to whole vectors, for which b and c must have room.
template <class T, class Prefetcher = Ahead<0>>
void multiply(const TileProduct& product, Index rows, Index columns, Prefetcher&& ahead = {}) {
  for (Index column = 0; column < columns; column += kTileVectors * kLanes)
    multiply_columns<T>(product, rows, column, ceil_div(columns - column, kLanes), ahead);
}

// The units of one vector from each of the next rows; `second` matters only for pairs.
template <class T>
HWY_INLINE Floats units_of(Floats first, Floats second) {
  if constexpr (std::is_same_v<T, float>) {
    return first;
  } else {
    const auto bits = [](Floats x) {
      return hn::BitCast(kWords, hn::PromoteTo(kFloats, hn::DemoteTo(kHalves, x)));
    };
    return hn::BitCast(kFloats, hn::Or(hn::ShiftRight<16>(bits(first)), bits(second)));
  }
}

}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
