#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace brume {

// Byte-pair encoding as CLIP does it, where a word's last symbol is marked with "</w>".
class BytePairs {
 public:
  using Vocabulary = std::unordered_map<std::string, std::int32_t>;
  using Merges = std::vector<std::array<std::string, 2>>;  // the first is applied first

  BytePairs() = default;
  // An InputError names `where` if a byte or a merge has no token.
  BytePairs(const Vocabulary& vocabulary, const Merges& merges, std::string_view where);

  [[nodiscard]] std::vector<std::int32_t> encode(std::string_view word) const;

 private:
  struct Merge {
    int rank;
    std::int32_t result;
  };

  std::array<std::int32_t, 256> inner_{};  // the token of each byte
  std::array<std::int32_t, 256> last_{};
  std::map<std::pair<std::int32_t, std::int32_t>, Merge> merges_;
};

}  // namespace brume
