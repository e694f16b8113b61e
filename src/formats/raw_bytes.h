#pragma once

#include <bit>
#include <span>
#include <string>
#include <string_view>

#include "base/unaligned.h"

// Numbers and arrays as the bytes that files hold.
namespace brume {

static_assert(std::endian::native == std::endian::little);

// `offset` is in bytes. The caller has checked that they are there.
template <class T>
[[nodiscard]] T load_little_endian(std::string_view bytes, std::size_t offset = 0) {
  return load_unaligned<T>(reinterpret_cast<const std::byte*>(&bytes[offset]), 0);
}

template <class T>
[[nodiscard]] std::string little_endian(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

[[nodiscard]] inline std::string_view as_chars(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace brume
