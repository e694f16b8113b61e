#include "formats/records/tfrecord_frame.h"

#include <crc32c/crc32c.h>

#include "formats/raw_bytes.h"

namespace brume::tfrecord {

std::string checksum_of(std::string_view bytes) {
  constexpr std::uint32_t kMask = 0xa282ead8;
  return little_endian(std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + kMask);
}

std::string header_for(std::uint64_t length) {
  const std::string bytes = little_endian(length);
  return bytes + checksum_of(bytes);
}

std::optional<std::uint64_t> length_in(std::string_view bytes) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  const auto length = load_little_endian<std::uint64_t>(bytes);
  if (!bytes.starts_with(header_for(length))) return std::nullopt;
  return length;
}

}  // namespace brume::tfrecord
