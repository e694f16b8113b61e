#include "engine/native/kernels/bfloat16_matmul.h"

#include <omp.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/bfloat16_matmul.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

using Form = Bfloat16MatMul;

// The size of the fewest even parts that are multiples of `unit` and no more than `most`.
Index part_size(Index size, Index most, Index unit) {
  return round_up(ceil_div(size, ceil_div(size, most)), unit);
}

// [k, m] -> [m][pairs of k]
void turn(const Form& form, const Bf16* from, float* to) {
  constexpr Index kSide = 64;
#pragma omp parallel for collapse(2) if (form.m * form.k >= kParallelFrom)
  for (Index row = 0; row < form.m; row += kSide) {
    for (Index k = 0; k < form.k; k += kSide) {
      alignas(64) std::array<float, kSide * kSide / 2> pairs{};
      const Index rows = std::min(kSide, form.m - row);
      copy_panel<Bf16>(Matrix<Bf16>{from + k * form.m + row, form.m, 1}, std::min(kSide, form.k - k), rows,
                       pairs.data(), kSide);
      copy_panel(Matrix<float>{pairs.data(), 1, kSide}, rows, kSide / 2,
                 to + row * form.turned_stride() + k / 2, form.turned_stride());
    }
  }
}

// A part of c. The rows of `a` are read where they lie.
struct Block {
  Index row, rows, column, columns;
};

HWY_INLINE void prefetch_rows(const Form& form, const Block& part, const std::byte* c) {
  with_float_type(form.c_type, [&]<class T>(T) {
    prefetch_share(Matrix<T>{reinterpret_cast<const T*>(c), form.n, 1}.from(part.row, part.column), part.rows,
                   part.columns, 0, 1);
  });
}

void write_rows(const Form& form, const float* sums, const Block& part, std::byte* c) {
  with_float_type(form.c_type, [&]<class T>(T) {
    for (Index row = 0; row < part.rows; ++row) {
      T* to = reinterpret_cast<T*>(c) + (part.row + row) * form.n + part.column;
      for (Index i = 0; i < part.columns; i += kLanes) store(load(sums + row * Form::kColumns + i), to + i);
    }
  });
}

// Calls body with b from that place on.
template <class Body>
HWY_INLINE void with_b(const Form& form, const std::byte* b, Index k, Index column, const Body& body) {
  with_float_type(form.b_type, [&]<class T>(T) {
    body(
        Matrix<T>{reinterpret_cast<const T*>(b), form.transpose_b ? 1 : form.n, form.transpose_b ? form.k : 1}
            .from(k, column));
  });
}

void multiply_block(const Form& form, const MatMulOperands& in, Matrix<float> a, const Block& block) {
  float* sums = in.workspace + omp_get_thread_num() * Form::kWorkspace;
  float* panels = sums + Form::kRows * Form::kColumns;
  const Index most_depth = part_size(form.k, Form::kDepth, 32);
  const Index panel_count = ceil_div(block.columns, kPanel);
  const Index tiles = ceil_div(block.rows, kTileRows) * panel_count;
  for (Index k = 0; k < form.k; k += most_depth) {
    const Index depth = std::min(most_depth, form.k - k);
    const Index units = ceil_div(depth, 2);
    const bool last = k + depth == form.k;
    with_b(form, in.b, k, block.column, [&](auto b) { copy_panels<Bf16>(b, depth, block.columns, panels); });
    // The part of b that this thread is likely to copy next.
    const Index next_k = last ? 0 : k + depth;
    const Index next_column = block.column + (last ? form.threads * block.columns : 0);
    for (Index row = 0, tile = 0; row < block.rows; row += kTileRows) {
      const Block strip{block.row + row, std::min(kTileRows, block.rows - row), block.column, block.columns};
      float* strip_sums = sums + (depth == form.k ? 0 : row * Form::kColumns);
      for (Index i = 0; i < block.columns; i += kPanel, ++tile) {
        prefetch_share(a.from(strip.row + strip.rows, k / 2), kTileRows, units, i / kPanel, panel_count);
        if (next_column < form.n)
          with_b(form, in.b, next_k, next_column,
                 [&](auto b) { prefetch_share(b, depth, block.columns, tile, tiles); });
        if (last) prefetch_rows(form, {strip.row, strip.rows, block.column + i, kPanel}, in.c);
        multiply<Bf16>(
            {a.from(strip.row, k / 2).start, a.row_stride, 1, panels + i * (units + 1), kPanel,
             strip_sums + i, Form::kColumns, units, k > 0, in.bias ? in.bias + block.column + i : nullptr},
            strip.rows, std::min(kPanel, block.columns - i));
      }
      if (last) write_rows(form, strip_sums, strip, in.c);
    }
  }
}

void bfloat16_matmul(const Form& form, const MatMulOperands& in) {
  Matrix<float> a{reinterpret_cast<const float*>(in.a), form.k / 2, 1};
  if (form.transpose_a) {
    float* turned = in.workspace + form.threads * Form::kWorkspace;
    turn(form, reinterpret_cast<const Bf16*>(in.a), turned);
    a = {turned, form.turned_stride(), 1};
  }
  // Every block copies its part of b, so blocks are as tall as keeps the threads evenly busy.
  Index width = part_size(form.n, Form::kColumns, kPanel);
  Index height = part_size(form.m, Form::kRows, kTileRows);
  const auto is_uneven = [&] {
    const Index blocks = ceil_div(form.m, height) * ceil_div(form.n, width);
    return blocks % form.threads != 0 && blocks < 8 * form.threads;
  };
  while (is_uneven() && height > 16 * kTileRows) height = round_up(ceil_div(height, 2), kTileRows);
  while (is_uneven() && width > kPanel) width -= kPanel;

#pragma omp parallel for collapse(2) schedule(dynamic)
  for (Index row = 0; row < form.m; row += height)
    for (Index column = 0; column < form.n; column += width)
      multiply_block(form, in, a,
                     {row, std::min(height, form.m - row), column, std::min(width, form.n - column)});
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

HWY_EXPORT(bfloat16_matmul);

void bfloat16_matmul(const Bfloat16MatMul& form, const MatMulOperands& operands) {
  HWY_DYNAMIC_DISPATCH(bfloat16_matmul)(form, operands);
}

}  // namespace brume::kernels
#endif
