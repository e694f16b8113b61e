#include "base/strided.h"

#include <cstring>

namespace brume {
namespace {

constexpr Index kGatherInParallelFrom = 1 << 16;

template <Index Bytes>
void gather(const std::byte* from, std::byte* to, const Shape& shape, const Shape& strides) {
  const Index width = shape.back();
  const Index step = strides.back();
  const Index count = element_count(shape);
#pragma omp parallel for if (count >= kGatherInParallelFrom)
  for (Index row = 0; row < count / width; ++row) {
    Index start = 0;
    for (Index rest = row, axis = std::ssize(shape) - 2; axis >= 0; rest /= shape[axis--]) {
      start += rest % shape[axis] * strides[axis];
    }
    for (Index i = 0; i < width; ++i)
      std::memcpy(to + (row * width + i) * Bytes, from + (start + i * step) * Bytes, Bytes);
  }
}

}  // namespace

void copy_strided(const Array& from, const Shape& strides, const Array& to) {
  const Index bytes = size_of(to.dtype());
  auto* copy = gather<8>;
  if (bytes == 1) copy = gather<1>;
  if (bytes == 2) copy = gather<2>;
  if (bytes == 4) copy = gather<4>;
  if (to.size() > 0) copy(from.bytes().data(), to.bytes().data(), to.shape(), strides);
}

}  // namespace brume
