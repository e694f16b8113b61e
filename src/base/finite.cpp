#include "base/finite.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/unaligned.h"

namespace brume {
namespace {

// Adding 1 to an exponent carries into the sign only if it is that of infinity or NaN.
template <class Bits>
bool is_finite(std::span<const std::byte> bytes, Bits exponent) {
  constexpr Index kChunk = 1 << 16;
  constexpr std::size_t kParallelFrom = 32 << 20;
  const auto one = static_cast<Bits>(Bits{1} << std::countr_zero(exponent));
  const Index count = bytes.size() / sizeof(Bits);
  bool finite = true;
#pragma omp parallel for reduction(&& : finite) if (bytes.size() >= kParallelFrom)
  for (Index first = 0; first < count; first += kChunk) {
    const Index end = std::min(first + kChunk, count);
    const std::byte* elements = bytes.data();
    Bits carries = 0;
#pragma omp simd reduction(| : carries)
    for (Index i = first; i < end; ++i)
      carries |= static_cast<Bits>((load_unaligned<Bits>(elements, i) & exponent) + one);
    finite = finite && std::countl_one(carries) == 0;
  }
  return finite;
}

}  // namespace

bool is_finite(const Array& array) {
  switch (array.dtype()) {
    case DType::F16:
      return is_finite<std::uint16_t>(array.bytes(), 0x7c00);
    case DType::BF16:
      return is_finite<std::uint16_t>(array.bytes(), 0x7f80);
    case DType::F32:
      return is_finite<std::uint32_t>(array.bytes(), 0x7f80'0000);
    case DType::F64:
      return is_finite<std::uint64_t>(array.bytes(), 0x7ff0'0000'0000'0000);
    default:
      return true;
  }
}

}  // namespace brume
