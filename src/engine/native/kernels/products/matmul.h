#pragma once

#include <algorithm>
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
  static constexpr Index kStrip = 6;      // rows of c, whose sums are all that wait if k has one part

  Index m, n, k;
  bool transpose_a, transpose_b;
  DType a_type, b_type, c_type, addend_type;
  Index threads;

  [[nodiscard]] Index floats_in(Index elements) const { return elements * size_of(a_type) / 4; }

  // The floats that hold a transposed `a`, turned. Its rows are spread over the cache's sets.
  [[nodiscard]] Index turned_stride() const { return floats_in(round_up(k, 64)) + 16; }

  // Each thread has floats for its sums, and after them for a part of b.
  [[nodiscard]] Index sum_floats() const {
    return (floats_in(round_up(k, 32)) <= kDepth ? kStrip : std::min(m, kRows)) * kColumns;
  }
  [[nodiscard]] Index thread_floats() const {
    const Index depth = std::min(floats_in(round_up(k, 32)), kDepth);
    return sum_floats() + (depth + 1) * std::min(round_up(n, 64), kColumns);
  }
  [[nodiscard]] Index workspace() const {
    return threads * thread_floats() + (transpose_a ? m * turned_stride() : 0);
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
