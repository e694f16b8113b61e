#pragma once

#include <cstddef>

#include "base/shape.h"

namespace brume::kernels {

// c[m, n] = a[m, k] b[k, n] + bias[n] + addend[m, n]. The products are of a's type: float32, or dot products
// of bfloat16 pairs. b is converted to that as it is read, and the sums are rounded once, at the end.
struct MatMulForm {
  // n is a multiple of it. So is m if a is transposed, and otherwise k is even in bfloat16.
  static constexpr Index kUnit = 16;
  static constexpr Index kDepth = 512;    // of k at a time, in floats or pairs
  static constexpr Index kColumns = 256;  // of b, which stay in the second-level cache
  static constexpr Index kRows = 1536;    // of c, whose sums wait for the next part of k
  static constexpr Index kWorkspace = (kDepth + 1 + kRows) * kColumns;  // floats for each thread

  Index m, n, k;
  bool transpose_a, transpose_b;
  DType a_type, b_type, c_type, addend_type;
  Index threads;

  [[nodiscard]] Index floats_in(Index elements) const { return elements * size_of(a_type) / 4; }

  // The floats that hold a transposed `a`, turned. Its rows are spread over the cache's sets.
  [[nodiscard]] Index turned_stride() const { return floats_in(round_up(k, 64)) + 16; }
  [[nodiscard]] Index workspace() const {
    return threads * kWorkspace + (transpose_a ? m * turned_stride() : 0);
  }
};

struct MatMulOperands {
  const std::byte* a;
  const std::byte* b;
  const float* bias;        // or null
  const std::byte* addend;  // or null
  std::byte* c;
  float* workspace;
};

void matmul(const MatMulForm& form, const MatMulOperands& operands);

}  // namespace brume::kernels
