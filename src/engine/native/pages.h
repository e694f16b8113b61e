#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/shape.h"

namespace brume::native {

inline constexpr Index kCacheLine = 64;

// Zeroed memory that starts on a cache line. Large blocks are on huge pages, and take room only once touched.
[[nodiscard]] std::shared_ptr<std::byte> allocate_pages(Index bytes);

void copy_bytes(std::span<const std::byte> from, std::byte* to);  // on all threads

}  // namespace brume::native
