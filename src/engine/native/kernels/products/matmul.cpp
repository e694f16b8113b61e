#include "engine/native/kernels/products/matmul.h"

#include <omp.h>

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/products/matmul.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/products/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

static_assert(MatMulForm::kStrip == kTileRows);

constexpr Index kGroup = 64;  // columns between two rounds of prefetching

// The size of the fewest even parts that are multiples of `unit` and no more than `most`.
Index part_size(Index size, Index most, Index unit) {
  return round_up(ceil_div(size, ceil_div(size, most)), unit);
}

// [k, m] -> [m][units of k]
template <class Unit>
void turn(const MatMulForm& form, const Unit* from, float* to) {
  constexpr Index kSide = 64;
  constexpr Index kUnits = kSide / kPerUnit<Unit>;
#pragma omp parallel for collapse(2) if (form.m * form.k >= kParallelFrom)
  for (Index row = 0; row < form.m; row += kSide) {
    for (Index k = 0; k < form.k; k += kSide) {
      alignas(64) std::array<float, kSide * kUnits> units;
      const Index rows = std::min(kSide, form.m - row);
      if (k + kSide > form.k) units.fill(0);
      copy_panel<Unit>(Matrix<Unit>{from + k * form.m + row, form.m, 1}, std::min(kSide, form.k - k), rows,
                       units.data(), kSide);
      copy_panel(Matrix<float>{units.data(), 1, kSide}, rows, kUnits,
                 to + row * form.turned_stride() + k / kPerUnit<Unit>, form.turned_stride());
    }
  }
}

// A part of c. The rows of `a` are read where they lie.
struct Block {
  Index row, rows, column, columns;
};

// Calls body with that part of c, or of the addend.
template <class Byte, class Body>
HWY_INLINE void with_part(const MatMulForm& form, const Block& part, DType dtype, Byte* whole,
                          const Body& body) {
  with_float_type(dtype, [&]<class T>(T) {
    using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    body(reinterpret_cast<Element*>(whole) + part.row * form.n + part.column);
  });
}

HWY_INLINE void prefetch_rows(const MatMulForm& form, const MatMulOperands& in, const Block& part) {
  const auto prefetch = [&]<class T>(const T* start) {
    prefetch_share(Matrix<T>{start, form.n, 1}, part.rows, part.columns, 0, 1);
  };
  with_part(form, part, form.c_type, in.c, prefetch);
  if (in.addend) with_part(form, part, form.addend_type, in.addend, prefetch);
}

HWY_FLATTEN void write_rows(const MatMulForm& form, const MatMulOperands& in, const float* sums,
                            const Block& part) {
  const auto write = [&, n = form.n, rows = part.rows, columns = part.columns](const auto& finished) {
    with_part(form, part, form.c_type, in.c, [&](auto* c) {
      for (Index row = 0; row < rows; ++row)
        for (Index i = 0; i < columns; i += kLanes)
          store(finished(load(sums + row * MatMulForm::kColumns + i), row * n + i), c + row * n + i);
    });
  };
  if (in.addend) {
    with_part(form, part, form.addend_type, in.addend, [&](const auto* addend) {
      write([=](Floats sum, Index at) { return hn::Add(sum, load(addend + at)); });
    });
  } else {
    write([](Floats sum, Index) { return sum; });
  }
}

// Calls body with b from that place on.
template <class Body>
HWY_INLINE void with_b(const MatMulForm& form, const std::byte* b, Index k, Index column, const Body& body) {
  with_float_type(form.b_type, [&]<class T>(T) {
    body(
        Matrix<T>{reinterpret_cast<const T*>(b), form.transpose_b ? 1 : form.n, form.transpose_b ? form.k : 1}
            .from(k, column));
  });
}

template <class Unit>
void multiply_block(const MatMulForm& form, const MatMulOperands& in, Matrix<float> a, const Block& block) {
  float* sums = in.workspace + omp_get_thread_num() * form.thread_floats();
  float* panels = sums + form.sum_floats();
  const Index most_depth = part_size(form.k, MatMulForm::kDepth * kPerUnit<Unit>, 32);
  const Index waiting_stride = most_depth < form.k ? MatMulForm::kColumns : 0;  // or strips share their sums
  const Index groups = ceil_div(block.columns, kGroup);
  const Index rounds = ceil_div(block.rows, kTileRows) * groups;
  for (Index k = 0; k < form.k; k += most_depth) {
    const Index depth = std::min(most_depth, form.k - k);
    const Index units = ceil_div(depth, kPerUnit<Unit>);
    const bool last = k + depth == form.k;
    with_b(form, in.b, k, block.column, [&](auto b) { copy_panels<Unit>(b, depth, block.columns, panels); });
    // The part of b that this thread is likely to copy next.
    const auto [next_k, next_column] = last ? std::pair(Index{0}, block.column + form.threads * block.columns)
                                            : std::pair(k + depth, block.column);
    for (Index row = 0, round = 0; row < block.rows; row += kTileRows) {
      const Block strip{block.row + row, std::min(kTileRows, block.rows - row), block.column, block.columns};
      const Matrix<float> left = a.from(strip.row, k / kPerUnit<Unit>);
      float* strip_sums = sums + row * waiting_stride;
      for (Index first = 0; first < block.columns; first += kGroup, ++round) {
        const Index end = std::min(first + kGroup, block.columns);
        prefetch_share(left.from(strip.rows, 0), kTileRows, units, first / kGroup, groups);
        if (next_column < form.n)
          with_b(form, in.b, next_k, next_column,
                 [&](auto b) { prefetch_share(b, depth, block.columns, round, rounds); });
        if (last) prefetch_rows(form, in, {strip.row, strip.rows, block.column + first, end - first});
        for (Index i = first; i < end; i += kPanel)
          multiply<Unit>({left.start, a.row_stride, 1, panels + i * (units + 1), kPanel, strip_sums + i,
                          MatMulForm::kColumns, units, k > 0, in.bias ? in.bias + block.column + i : nullptr},
                         strip.rows, std::min(kPanel, end - i));
      }
      if (last) write_rows(form, in, strip_sums, strip);
    }
  }
}

// Every block copies its part of b, so blocks are as tall as keeps the threads evenly busy.
Block largest_block(const MatMulForm& form) {
  const bool is_float32 = form.a_type == DType::F32;  // on older processors, with smaller caches
  Block size{
      .rows = part_size(form.m, MatMulForm::kRows, kTileRows),
      .columns = part_size(form.n, is_float32 ? MatMulForm::kColumns / 2 : MatMulForm::kColumns, kPanel)};
  const auto count = [&] { return ceil_div(form.m, size.rows) * ceil_div(form.n, size.columns); };
  const auto are_few = [&] { return count() < 8 * form.threads; };
  const auto are_uneven = [&] { return count() % form.threads != 0 && are_few(); };
  const auto halve_rows = [&] { size.rows = round_up(ceil_div(size.rows, 2), kTileRows); };
  // Float32 products are slow enough to afford small blocks, which let a fast core take more of them.
  if (is_float32 && form.threads > 1) {
    while (are_few() && size.rows > 128 * kTileRows) halve_rows();
    while (are_few() && size.columns >= 2 * kGroup) size.columns = round_up(size.columns / 2, kPanel);
  }
  while (are_uneven() && size.rows > 16 * kTileRows) halve_rows();
  while (are_uneven() && size.columns > kPanel) size.columns -= kPanel;
  return size;
}

template <class Unit>
void multiply_blocks(const MatMulForm& form, const MatMulOperands& in) {
  Matrix<float> a{reinterpret_cast<const float*>(in.a), form.floats_in(form.k), 1};
  if (form.transpose_a) {
    float* turned = in.workspace + form.threads * form.thread_floats();
    turn(form, reinterpret_cast<const Unit*>(in.a), turned);
    a = {turned, form.turned_stride(), 1};
  }
  const Block size = largest_block(form);
#pragma omp parallel for collapse(2) schedule(dynamic)
  for (Index row = 0; row < form.m; row += size.rows)
    for (Index column = 0; column < form.n; column += size.columns)
      multiply_block<Unit>(
          form, in, a,
          {row, std::min(size.rows, form.m - row), column, std::min(size.columns, form.n - column)});
}

void matmul(const MatMulForm& form, const MatMulOperands& in) {
  with_float_type(form.a_type, [&]<class Unit>(Unit) { multiply_blocks<Unit>(form, in); });
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

HWY_EXPORT(matmul);

void matmul(const MatMulForm& form, const MatMulOperands& operands) {
  HWY_DYNAMIC_DISPATCH(matmul)(form, operands);
}

}  // namespace brume::kernels
#endif
