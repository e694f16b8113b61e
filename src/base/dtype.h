#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace brume {

// Graphs compute in F32, BF16, I32, U32 and Bool. The others occur only in files.
enum class DType : std::uint8_t { F32, BF16, I32, U32, Bool, F16, F64, I64, U8 };

[[nodiscard]] std::string_view name_of(DType dtype);  // "float32"
[[nodiscard]] std::int64_t size_of(DType dtype);      // in bytes
[[nodiscard]] bool is_float(DType dtype);

// The upper half of a float32.
struct BFloat16 {
  std::uint16_t bits = 0;

  BFloat16() = default;

  // Rounds to nearest, ties to even. NaN stays NaN.
  explicit constexpr BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits =
        static_cast<std::uint16_t>((nan ? wide | 0x400000U : wide + 0x7fffU + ((wide >> 16U) & 1U)) >> 16U);
  }

  explicit constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

}  // namespace brume
