#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.h"

// What the hosts and their coordinator say to each other.
namespace brume::cluster {

enum class Kind : std::uint8_t {
  //            numbers                    texts
  Challenge,  // -                          nonce
  Hello,      // rank, count                proof, nonce
  Refusal,    // -                          reason
  Welcome,    // -                          proof
  Start,      // -                          -
  Beat,       // beats, whether it waits    phase
  Put,        // request                    key, value
  Get,        // request, ms or -1          key
  Gather,     // request                    value
  Answer,     // request                    none, the value, or every host's
  Done,       // exit status                message
  End,        // exit status                message
};

constexpr Index kGatherRequest = 0;  // the same on all hosts, which can then share one answer

struct Message {
  Kind kind;
  std::array<Index, 2> numbers{};
  std::vector<std::string> texts;
};

// A message as it is sent: a header, then each text after its length.
using Frame = std::shared_ptr<const std::string>;

struct Header {
  static constexpr std::uint32_t kMagic = 0x316d7262;  // "brm1", which changes with the protocol

  std::uint32_t magic = kMagic;
  std::uint32_t kind = 0;
  std::array<Index, 2> numbers{};
  std::uint64_t size = 0;  // of the rest
};

constexpr std::size_t kLargestFrame = std::size_t{1} << 30U;

[[nodiscard]] Frame frame_of(const Message& message);  // an Error if it is too large
[[nodiscard]] std::optional<Message> parse_frame(const Header& header, std::string_view rest);

// Each side shows that it knows the job's key by answering the other's nonce. The key is never sent.
[[nodiscard]] std::string random_nonce();
[[nodiscard]] std::string proof_of(const std::string& key, Kind in, const std::string& nonce);
[[nodiscard]] bool proves(const Message& message, const std::string& key, const std::string& nonce);

}  // namespace brume::cluster
