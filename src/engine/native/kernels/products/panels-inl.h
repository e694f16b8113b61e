// Copies part of a matrix of either float type into rows of units, for the right side of a tile product.
#if defined(BRUME_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRUME_PANELS_INL_H
#undef BRUME_PANELS_INL_H
#else
#define BRUME_PANELS_INL_H
#endif

#include "engine/native/kernels/products/tile_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {

// One of the strides is 1.
template <class T>
struct Matrix {
  const T* start;
  Index row_stride;
  Index column_stride;

  [[nodiscard]] Matrix from(Index row, Index column) const {
    return {start + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// Sixteen bytes from each of the places that lie `step` elements apart.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const T* from, Index step) {
  constexpr Index kBlocks = hn::MaxLanes(Tag()) / 4;
  if constexpr (kBlocks == 1) {
    return hn::BitCast(tag, hn::LoadU(hn::Repartition<T, Tag>(), from));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + kBlocks / 2 * step, step),
                       load_blocks(half, from, step));
  }
}

// Turns 16 bytes of each of kLanes columns into rows. Shuffles within 128-bit blocks are the cheap ones.
template <class Unit, class T>
HWY_INLINE void transpose_units(const T* from, Index stride, float* to, Index to_stride) {
  const auto column = [&](Index i) { return load_blocks(kFloats, from + i * stride, 4 * stride); };
  const auto both = [](Floats a, Floats b) {
    return std::array{hn::InterleaveLower(kFloats, a, b), hn::InterleaveUpper(kFloats, a, b)};
  };
  const auto even = both(column(0), column(2));
  const auto odd = both(column(1), column(3));
  const auto row = [&](Index unit) { return both(even[unit / 2], odd[unit / 2])[unit % 2]; };
#pragma GCC unroll 4
  for (Index unit = 0; unit < 4; ++unit) {
    if constexpr (std::is_same_v<T, Unit>) {
      store(row(unit), to + unit * to_stride);
    } else if constexpr (std::is_same_v<T, float>) {
      if (unit % 2 == 0) store(units_of<Unit>(row(unit), row(unit + 1)), to + unit / 2 * to_stride);
    } else {
      const Words pairs = hn::BitCast(kWords, row(unit));
      store(hn::BitCast(kFloats, hn::ShiftLeft<16>(pairs)), to + 2 * unit * to_stride);
      store(hn::BitCast(kFloats, hn::And(pairs, hn::Set(kWords, 0xffff0000U))),
            to + (2 * unit + 1) * to_stride);
    }
  }
}

// The columns are a multiple of kLanes. An odd last row is paired with zeros.
template <class Unit = float, class T>
HWY_FLATTEN void copy_panel(Matrix<T> from, Index rows, Index columns, float* to, Index to_stride) {
  const auto copy_units = [&](Index row, Index column, const auto& vector_at) {
    const Floats next =
        kPerUnit<Unit> == 2 && row + 1 < rows ? vector_at(from.from(row + 1, column)) : splat(0);
    store(units_of<Unit>(vector_at(from.from(row, column)), next),
          to + row / kPerUnit<Unit> * to_stride + column);
  };
  if (from.column_stride == 1) {
    Index row = 0;
    if constexpr (kPerUnit<Unit> == 2 && kPerUnit<T> == 2) {  // nothing to round
      for (; row + 1 < rows; row += 2) {
        for (Index i = 0; i < columns; i += kLanes) {
          const auto bits = [&](Index at) {
            return hn::BitCast(kWords, load(from.start + at * from.row_stride + i));
          };
          store(hn::BitCast(kFloats, hn::Or(hn::ShiftRight<16>(bits(row)), bits(row + 1))),
                to + row / 2 * to_stride + i);
        }
      }
    }
    for (; row < rows; row += kPerUnit<Unit>)
      for (Index i = 0; i < columns; i += kLanes)
        copy_units(row, i, [](Matrix<T> at) { return load(at.start); });
    return;
  }
  const auto gathered = [](Matrix<T> at) {
    std::array<float, kLanes> values{};
    for (Index i = 0; i < kLanes; ++i) values[i] = hwy::ConvertScalarTo<float>(*at.from(0, i).start);
    return load(values.data());
  };
  constexpr Index kStep = 4 * kPerUnit<T>;
  for (Index column = 0; column < columns; column += kLanes) {
    Index row = 0;
    for (; row + kStep <= rows; row += kStep)
      transpose_units<Unit>(from.from(row, column).start, from.column_stride,
                            to + row / kPerUnit<Unit> * to_stride + column, to_stride);
    for (; row < rows; row += kPerUnit<Unit>) copy_units(row, column, gathered);
  }
}

inline constexpr Index kPanel = kTileVectors * kLanes;

// Panel after panel, each one row longer than it need be so that they spread over the cache's sets. Either
// way, the source is read along its rows in memory.
template <class Unit = float, class T>
void copy_panels(Matrix<T> b, Index depth, Index columns, float* to) {
  const Index together = b.column_stride == 1 ? 4 * kPerUnit<Unit> : depth;
  const Index units = ceil_div(depth, kPerUnit<Unit>);
  for (Index k = 0; k < depth; k += together) {
    for (Index i = 0; i < columns; i += kPanel)
      copy_panel<Unit>(b.from(k, i), std::min(together, depth - k), std::min(kPanel, columns - i),
                       to + i * (units + 1) + k / kPerUnit<Unit> * kPanel, kPanel);
  }
}

// Asks for one of `shares` equal shares of a part that is about to be copied, so that its latency hides
// behind other work.
template <class T>
HWY_INLINE void prefetch_share(Matrix<T> from, Index rows, Index columns, Index share, Index shares) {
  const bool by_rows = from.column_stride == 1;
  const Index runs = by_rows ? rows : columns;
  for (Index run = runs * share / shares; run < runs * (share + 1) / shares; ++run) {
    const T* start = from.start + run * (by_rows ? from.row_stride : from.column_stride);
    for (Index i = 0; i < (by_rows ? columns : rows); i += 64 / sizeof(T))
      __builtin_prefetch(start + i, 0, 2);
  }
}

}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
