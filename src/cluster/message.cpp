#include "cluster/message.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <cstring>
#include <utility>

#include "base/error.h"

namespace brume::cluster {
namespace {

using Length = std::uint64_t;

constexpr int kDigestBytes = 32;

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

unsigned char* unsigned_data(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

Frame frame_of(const Message& message) {
  Header header{.kind = std::to_underlying(message.kind), .numbers = message.numbers};
  for (const std::string& text : message.texts) header.size += sizeof(Length) + text.size();
  if (header.size > kLargestFrame)
    fail("A message between hosts has {} bytes, and may have {}.", header.size, kLargestFrame);
  auto frame = std::make_shared<std::string>(bytes_of(header));
  frame->reserve(sizeof header + header.size);
  for (const std::string& text : message.texts) frame->append(bytes_of(Length{text.size()})).append(text);
  return frame;
}

std::optional<Message> parse_frame(const Header& header, std::string_view rest) {
  if (header.kind > std::to_underlying(Kind::End)) return std::nullopt;
  Message message{.kind = static_cast<Kind>(header.kind), .numbers = header.numbers};
  for (Length length = 0; !rest.empty(); rest.remove_prefix(length)) {
    if (rest.size() < sizeof length) return std::nullopt;
    std::memcpy(&length, rest.data(), sizeof length);
    rest.remove_prefix(sizeof length);
    if (length > rest.size()) return std::nullopt;
    message.texts.emplace_back(rest.substr(0, length));
  }
  return message;
}

std::string random_nonce() {
  std::string nonce(kDigestBytes, '\0');
  if (RAND_bytes(unsigned_data(nonce), kDigestBytes) != 1) fail("The system gives no random numbers.");
  return nonce;
}

std::string proof_of(const std::string& key, Kind in, const std::string& nonce) {
  std::string text = std::string(bytes_of(in)) + nonce;
  std::string proof(kDigestBytes, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), unsigned_data(text), text.size(),
           unsigned_data(proof), nullptr) == nullptr)
    fail("OpenSSL cannot compute HMAC-SHA256.");
  return proof;
}

bool proves(const Message& message, const std::string& key, const std::string& nonce) {
  const std::string expected = proof_of(key, message.kind, nonce);
  const std::string& given = message.texts.at(0);
  return given.size() == expected.size() && CRYPTO_memcmp(given.data(), expected.data(), given.size()) == 0;
}

}  // namespace brume::cluster
