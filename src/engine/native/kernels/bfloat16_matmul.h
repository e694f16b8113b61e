#pragma once

#include <cstddef>

#include "base/shape.h"

namespace brume::kernels {

// c[m, n] = a[m, k] b[k, n] + bias[n], by dot products of bfloat16 pairs. It beats oneDNN
// unless there are tile registers, and rounds float32 weights as it reads them.
struct Bfloat16MatMul {
  static constexpr Index kUnit =
      16;  // n is a multiple of it. So is m if a is transposed, and otherwise k is even.
  static constexpr Index kDepth = 1024;   // of k at a time
  static constexpr Index kColumns = 256;  // of b, which stay in the second-level cache
  static constexpr Index kRows = 1536;    // of c, whose sums wait for the next part of k
  static constexpr Index kWorkspace = (kDepth / 2 + 1 + kRows) * kColumns;  // floats for each thread

  Index m, n, k;
  bool transpose_a, transpose_b;
  DType b_type, c_type;
  Index threads;

  // The floats that hold a transposed `a`, turned. Its rows are spread over the cache's sets.
  [[nodiscard]] Index turned_stride() const { return round_up(k, 64) / 2 + 16; }
  [[nodiscard]] Index workspace() const {
    return threads * kWorkspace + (transpose_a ? m * turned_stride() : 0);
  }
};

struct MatMulOperands {
  const std::byte* a;
  const std::byte* b;
  const float* bias;  // or null
  std::byte* c;
  float* workspace;
};

void bfloat16_matmul(const Bfloat16MatMul& form, const MatMulOperands& operands);

}  // namespace brume::kernels
