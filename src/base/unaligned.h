#pragma once

#include <cstring>

#include "base/shape.h"

namespace brume {

// Files do not promise to align their tensors.
template <class T>
[[nodiscard]] T load_unaligned(const std::byte* elements, Index index) {
  T value;
  std::memcpy(static_cast<void*>(&value), elements + (index * sizeof(T)), sizeof(T));
  return value;
}

}  // namespace brume
