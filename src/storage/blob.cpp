#include "storage/blob.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"

namespace brume {
namespace {

// In hexadecimal, of `prefix` followed by the file.
std::string digest(const EVP_MD* algorithm, const Path& file, Index size, std::string_view prefix = {}) {
  constexpr Index kPiece = 16 << 20;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit(state.get(), algorithm) != 1)
    fail("OpenSSL cannot compute {}.", EVP_MD_get0_name(algorithm));
  EVP_DigestUpdate(state.get(), prefix.data(), prefix.size());
  for (Index offset = 0; offset < size; offset += kPiece) {
    const Index count = std::min(kPiece, size - offset);
    EVP_DigestUpdate(state.get(), map_file(file, offset, count).get(), count);
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned count = 0;
  EVP_DigestFinal(state.get(), bytes.data(), &count);
  std::string text;
  for (const unsigned char byte : std::span(bytes).first(count)) text += std::format("{:02x}", byte);
  return text;
}

}  // namespace

bool is_hexadecimal(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool Blob::is_held_by(const Path& file) const {
  if (!is_file(file) || size_of_file(file) != size) return false;
  if (is_hexadecimal(etag, 64)) return digest(EVP_sha256(), file, size) == etag;
  if (!is_hexadecimal(etag, 40)) return true;
  return digest(EVP_sha1(), file, size, std::format("blob {}", size) + '\0') == etag ||
         digest(EVP_sha1(), file, size) == etag;
}

}  // namespace brume
