#pragma once

#include "base/array.h"
#include "base/files.h"

// What the readers of all kinds of weight files share.
namespace brume {

enum class Float8 : std::uint8_t { No, E4M3, E5M2 };

// How a file holds a tensor's elements. Float8 is held as bytes, and presented as the bfloat16 that it
// equals.
struct Encoding {
  DType held = DType::U8;
  Float8 float8 = Float8::No;

  [[nodiscard]] DType presented() const { return float8 == Float8::No ? held : DType::BF16; }
  [[nodiscard]] Array decode(const Array& elements) const;
};

// -1 if a dimension is negative or the size overflows.
[[nodiscard]] Index checked_bytes(const TensorType& type);

// The elements at `offset` in a file: mapped, or copied if they are not aligned.
[[nodiscard]] Array map_array(const Path& file, Index offset, const TensorType& type);

// An InputError for a tensor whose type, as the file spells it, has no Encoding.
[[noreturn]] void refuse_element_type(const Path& file, std::string_view tensor, std::string_view type);

}  // namespace brume
