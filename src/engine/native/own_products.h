#pragma once

#include "engine/native/lowering.h"

// Our own kernels beat oneDNN on some products. Each of these lowers the operation and returns true if it is
// one of those.
namespace brume::native {

bool lower_with_own_kernel(Lowering& lowering, const op::MatMul& op, const Tensors& x, DType dtype,
                           DType result);
bool lower_with_own_kernel(Lowering& lowering, const op::Conv& op, const Tensors& x, Tensor y, DType dtype,
                           DType result);
bool lower_in_float32(Lowering& lowering, const op::Conv& op, const Tensors& x, Tensor y);
bool lower_in_float32(Lowering& lowering, const op::ConvInputGrad& op, const Tensors& x, Tensor y);
bool lower_in_float32(Lowering& lowering, const op::ConvWeightGrad& op, const Tensors& x, Tensor y);

}  // namespace brume::native
