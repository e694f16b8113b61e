#include "engine/native/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>

namespace brume::native {

std::shared_ptr<std::byte> allocate_pages(Index bytes) {
  constexpr Index kHugePage = 2 << 20;
  if (bytes < kHugePage) {
    constexpr std::align_val_t kAlignment{kCacheLine};
    auto* start = static_cast<std::byte*>(::operator new(bytes, kAlignment));
    std::fill_n(start, bytes, std::byte{});
    return {start, [](std::byte* p) { ::operator delete(p, kAlignment); }};
  }
  const Index length = bytes + kHugePage;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  std::byte* start =
      static_cast<std::byte*>(mapping) + (-reinterpret_cast<std::uintptr_t>(mapping) % kHugePage);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {start, [=](std::byte*) { munmap(mapping, length); }};
}

void copy_bytes(std::span<const std::byte> from, std::byte* to) {
  constexpr Index kPiece = 2 << 20;  // so that the threads share the page faults
  const Index bytes = std::ssize(from);
#pragma omp parallel for if (bytes > kPiece)
  for (Index at = 0; at < bytes; at += kPiece) std::memcpy(to + at, &from[at], std::min(kPiece, bytes - at));
}

}  // namespace brume::native
