#pragma once

#include <cstddef>

#include "base/shape.h"

namespace brume::kernels {

// c[m, n] = a[m, k] b[k, n] + bias[n] in float32, where n is a multiple of 16. With only AVX2, this is
// faster than oneDNN, and reads bfloat16 weights as they are.
struct MatMulForm {
  Index m, n, k;
  bool transpose_a, transpose_b;
  DType b_type;
  Index threads;

  static constexpr Index kColumnUnit = 16;
  static constexpr Index kDepth = 256;    // of k at a time
  static constexpr Index kColumns = 256;  // of b, which stay in the second-level cache
  static constexpr Index kRows = 1032;    // of a, in the third
  static constexpr Index kWorkspace = (kDepth + 16) * (kColumns + kRows);  // floats for each thread
};

void matmul(const MatMulForm& form, const float* a, const std::byte* b, const float* bias, float* c,
            float* workspace);

}  // namespace brume::kernels
