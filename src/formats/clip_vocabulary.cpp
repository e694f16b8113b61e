#include "formats/clip_vocabulary.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <sstream>

#include "base/error.h"
#include "base/json.h"

namespace brume {
namespace {

constexpr Index kUsualLength = 77;
constexpr double kLongestLength = 1 << 16;  // transformers writes 1e30 for a length that it does not know

std::array<std::string, 2> split_merge(const std::string& line) {
  std::array<std::string, 2> pair;
  std::istringstream(line) >> pair[0] >> pair[1];
  return pair;
}

BytePairs::Merges read_merges(const ModelFolder& folder, const Json& whole) {
  BytePairs::Merges merges;
  if (!whole.empty()) {
    for (const Json& merge : whole.at("model").at("merges"))
      merges.push_back(merge.is_string() ? split_merge(merge) : merge.get<std::array<std::string, 2>>());
    return merges;
  }
  std::istringstream text(folder.read("merges.txt"));
  for (std::string line; std::getline(text, line);)
    if (auto pair = split_merge(line); !pair[0].empty() && !line.contains("#version"))
      merges.push_back(std::move(pair));
  return merges;
}

ClipVocabulary read(const ModelFolder& folder) {
  const Json whole = read_tokenizer_file(folder, "tokenizer.json");
  const Json settings = read_tokenizer_settings(folder);
  auto ids = (whole.empty() ? read_tokenizer_file(folder, "vocab.json", true) : whole.at("model").at("vocab"))
                 .get<BytePairs::Vocabulary>();

  ClipVocabulary result{.pairs = {ids, read_merges(folder, whole), folder.name()}};
  const auto add = [&](const AddedToken& token) {
    ids.emplace(token.text, token.id);
    if (!token.text.empty() && !std::ranges::contains(result.added, token.text, &AddedToken::text))
      result.added.push_back(token);
    return token.id;
  };
  for (const AddedToken& token : read_added_tokens(folder, whole, settings)) add(token);

  const auto special = [&](const char* key, const char* usual) {
    AddedToken token = token_of(settings.value(key, Json(usual)));
    if (!ids.contains(token.text))
      fail<InputError>("The {} of {}, {:.80?}, is not in its vocabulary.", key, folder.name(), token.text);
    token.id = ids[token.text];
    return add(token);
  };
  result.padding =
      special("pad_token", "<|endoftext|>");  // first: where it is the end token too, its form counts
  result.start = special("bos_token", "<|startoftext|>");
  result.end = special("eos_token", "<|endoftext|>");

  const auto length = settings.value("model_max_length", kLongestLength);
  result.length = length < kLongestLength ? static_cast<Index>(std::max(length, 0.0)) : kUsualLength;
  const auto [least, most] = std::ranges::minmax(std::views::values(ids));
  if (result.length < 2 || least < 0)
    fail<InputError>("{} has a negative id or a model_max_length below 2.", folder.name());
  result.size = Index{most} + 1;
  return result;
}

}  // namespace

ClipVocabulary read_clip_vocabulary(const ModelFolder& folder) try {
  return read(folder);
} catch (const Json::exception& problem) {
  fail<InputError>("{} does not hold a CLIP tokenizer's files ({:.200}).", folder.name(), problem.what());
}

}  // namespace brume
