#include "engine/native/kernels/rotate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/rotate.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

template <class T>
void rotate_rows(const Shape& shape, bool conjugate, const T* x, const float* turns, T* y) {
  const Index tokens = shape[1];
  const Index heads = shape[2];
  const Index width = shape[3];
  const Index rows = shape[0] * tokens * heads;
#pragma omp parallel for if (rows * width >= kParallelFrom)
  for (Index row = 0; row < rows; ++row) {
    const float* own = turns + row / heads % tokens * width;
    for_vectors(width, [&](Index i, auto lanes) {
      const Floats z = load(x + row * width + i, lanes);
      const Floats turn = load(own + i, lanes);
      store(conjugate ? hn::MulComplexConj(z, turn) : hn::MulComplex(z, turn), y + row * width + i, lanes);
    });
  }
}

void rotate(const TensorType& type, bool conjugate, const std::byte* x, const float* turns, std::byte* y) {
  with_float_type(type.dtype, [&]<class T>(T) {
    rotate_rows(type.shape, conjugate, reinterpret_cast<const T*>(x), turns, reinterpret_cast<T*>(y));
  });
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

HWY_EXPORT(rotate);

void rotate(const TensorType& type, bool conjugate, const std::byte* x, const float* turns, std::byte* y) {
  HWY_DYNAMIC_DISPATCH(rotate)(type, conjugate, x, turns, y);
}

}  // namespace brume::kernels
#endif
