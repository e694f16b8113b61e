#include "engine/native/kernels/dequantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/dequantize.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

template <class T>
void widen_blocks(Index blocks, Index length, const std::uint8_t* codes, const BFloat16* steps, T* y) {
#pragma omp parallel for if (blocks * length >= kParallelFrom)
  for (Index block = 0; block < blocks; ++block) {
    const Floats step = splat(static_cast<float>(steps[block]));
    const Floats zero = hn::Mul(step, splat(op::Dequantize::kZero));
    for_vectors(length, [&](Index i, auto lanes) {
      store(hn::MulSub(load(codes + block * length + i, lanes), step, zero), y + block * length + i, lanes);
    });
  }
}

void dequantize(const TensorType& type, Index blocks, const std::uint8_t* codes, const BFloat16* steps,
                std::byte* y) {
  with_float_type(type.dtype, [&]<class T>(T) {
    widen_blocks(blocks, type.size() / blocks, codes, steps, reinterpret_cast<T*>(y));
  });
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

HWY_EXPORT(dequantize);

void dequantize(const TensorType& type, Index blocks, const std::uint8_t* codes, const BFloat16* steps,
                std::byte* y) {
  HWY_DYNAMIC_DISPATCH(dequantize)(type, blocks, codes, steps, y);
}

}  // namespace brume::kernels
#endif
