#include "engine/native/kernels/matmul.h"

#include <omp.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/matmul.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

constexpr Index kRowStride = MatMulForm::kDepth + 16;

// Copies rows of `a` into strips of one tile's height, each in the orientation that it has already.
HWY_FLATTEN void copy_strips(Matrix<float> a, Index rows, Index depth, float* to) {
  if (a.column_stride == 1) {
    for (Index row = 0; row < rows; ++row)
      for_vectors(depth, [&](Index i, auto lanes) {
        store(load(a.from(row, i).start, lanes), to + row * kRowStride + i);
      });
    return;
  }
  // Each store runs over into the next one's place. Several columns at a time fill whole cache lines.
  constexpr Index kTogether = 16;
  for (Index first = 0; first < depth; first += kTogether) {
    for (Index row = 0; row < rows; row += kTileRows) {
      for (Index k = first; k < std::min(first + kTogether, depth); ++k) {
        float* strip = to + row * kRowStride + k * kTileRows;
        if (row + std::max(kLanes, 2 * kTileRows) > rows)
          std::copy_n(a.from(row, k).start, std::min(kTileRows, rows - row), strip);
        else
          for (Index i = 0; i < kTileRows; i += kLanes) store(load(a.from(row + i, k).start), strip + i);
      }
    }
  }
}

struct Block {
  Index rows, columns;
  Matrix<float> a;
  const float* bias;  // or null
  float* c;
};

template <class T>
void multiply_block(const MatMulForm& form, const Block& block, Matrix<T> b, float* workspace) {
  float* panels = workspace;
  float* strips = workspace + kRowStride * MatMulForm::kColumns;
  const bool by_rows = block.a.column_stride == 1;
  const Index most_depth = round_up(ceil_div(form.k, ceil_div(form.k, MatMulForm::kDepth)), 8);
  const Index most_columns =
      round_up(ceil_div(block.columns, ceil_div(block.columns, MatMulForm::kColumns)), kPanel);
  for (Index k = 0; k < form.k; k += most_depth) {
    const Index depth = std::min(most_depth, form.k - k);
    copy_strips(block.a.from(0, k), block.rows, depth, strips);
    for (Index first = 0; first < block.columns; first += most_columns) {
      const Index columns = std::min(most_columns, block.columns - first);
      copy_panels(b.from(k, first), depth, columns, panels);
      for (Index row = 0; row < block.rows; row += kTileRows) {
        const Index rows = std::min(kTileRows, block.rows - row);
        for (Index i = 0; i < columns; i += kPanel) {
          float* c = block.c + row * form.n + first + i;
          prefetch_share(Matrix<float>{c, form.n, 1}, rows, kPanel, 0, 1);
          TileProduct product{strips + row * kRowStride,
                              by_rows ? kRowStride : 1,
                              by_rows ? 1 : kTileRows,
                              panels + i * (depth + 1),
                              kPanel,
                              c,
                              form.n,
                              depth,
                              k > 0};
          if (k == 0 && block.bias) product.bias = block.bias + first + i;
          multiply<float>(product, rows, std::min(kPanel, columns - i));
        }
      }
    }
  }
}

void matmul(const MatMulForm& form, const float* a, const std::byte* b, const float* bias, float* c,
            float* workspace) {
  // Each thread copies all of its rows of a and its columns of b, so its share of c should be nearly square.
  Index across = 1;
  for (Index count = 1; count <= form.threads; ++count) {
    const auto copied = [&](Index parts) { return form.m * parts + form.n * (form.threads / parts); };
    if (form.threads % count == 0 && copied(count) < copied(across)) across = count;
  }
  const Index width = round_up(ceil_div(form.n, across), MatMulForm::kColumnUnit);
  const Index share = ceil_div(form.m, form.threads / across);
  const Index height = round_up(ceil_div(share, ceil_div(share, MatMulForm::kRows)), kTileRows);
  const Matrix<float> left{a, form.transpose_a ? 1 : form.k, form.transpose_a ? form.m : 1};
#pragma omp parallel for collapse(2) schedule(static)
  for (Index row = 0; row < form.m; row += height) {
    for (Index column = 0; column < form.n; column += width) {
      const Block block{std::min(height, form.m - row), std::min(width, form.n - column), left.from(row, 0),
                        bias ? bias + column : nullptr, c + row * form.n + column};
      with_float_type(form.b_type, [&]<class T>(T) {
        const Matrix<T> right{reinterpret_cast<const T*>(b), form.transpose_b ? 1 : form.n,
                              form.transpose_b ? form.k : 1};
        multiply_block(form, block, right.from(0, column),
                       workspace + omp_get_thread_num() * MatMulForm::kWorkspace);
      });
    }
  }
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

HWY_EXPORT(matmul);
void matmul(const MatMulForm& form, const float* a, const std::byte* b, const float* bias, float* c,
            float* workspace) {
  HWY_DYNAMIC_DISPATCH(matmul)(form, a, b, bias, c, workspace);
}

}  // namespace brume::kernels
#endif
