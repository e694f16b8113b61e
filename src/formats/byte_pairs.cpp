#include "formats/byte_pairs.h"

#include <unicode/unistr.h>

#include <numeric>
#include <queue>

#include "base/error.h"

namespace brume {

BytePairs::BytePairs(const Vocabulary& vocabulary, const Merges& merges, std::string_view where) {
  const auto id_of = [&](const std::string& token) {
    const auto found = vocabulary.find(token);
    if (found == vocabulary.end())
      fail<InputError>("The vocabulary of {} lacks the token {:.80?}. Copy or download its files again.",
                       where, token);
    return found->second;
  };
  // Bytes that are not visible characters are spelt with the characters from U+0100 on.
  for (int byte = 0, stand_in = 0x100; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    std::string symbol;
    icu::UnicodeString(visible ? byte : stand_in++).toUTF8String(symbol);
    inner_[byte] = id_of(symbol);
    last_[byte] = id_of(symbol + "</w>");
  }
  for (int rank = 0; const auto& [left, right] : merges)
    merges_[{id_of(left), id_of(right)}] = {rank++, id_of(left + right)};
}

std::vector<std::int32_t> BytePairs::encode(std::string_view word) const {
  constexpr std::int32_t kGone = -1;
  const auto count = static_cast<int>(word.size());
  std::vector<std::int32_t> ids;
  for (const unsigned char byte : word)
    ids.push_back(std::ssize(ids) + 1 < count ? inner_[byte] : last_[byte]);
  std::vector<int> next(count);
  std::vector<int> previous(count);
  std::ranges::iota(next, 1);
  std::ranges::iota(previous, -1);

  // The queue keeps a long word from taking quadratic time. Its entries go stale as their neighbours merge.
  using Candidate = std::pair<int, int>;  // rank, position
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto merge_at = [&](int at) {
    return at < 0 || next[at] >= count ? merges_.end() : merges_.find({ids[at], ids[next[at]]});
  };
  const auto offer = [&](int at) {
    if (const auto merge = merge_at(at); merge != merges_.end()) queue.emplace(merge->second.rank, at);
  };
  for (int at = 0; at < count; ++at) offer(at);
  while (!queue.empty()) {
    const auto [rank, at] = queue.top();
    queue.pop();
    const auto merge = merge_at(at);
    if (merge == merges_.end() || merge->second.rank != rank) continue;
    ids[at] = merge->second.result;
    ids[next[at]] = kGone;
    next[at] = next[next[at]];
    if (next[at] < count) previous[next[at]] = at;
    offer(previous[at]);
    offer(at);
  }
  std::erase(ids, kGone);
  return ids;
}

}  // namespace brume
