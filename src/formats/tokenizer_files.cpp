#include "formats/tokenizer_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace brume {
namespace {

void split_at(const std::vector<AddedToken>& tokens, std::string_view text, TokenIds& ids,
              const std::function<void(std::string_view)>& rest) {
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto found = std::ranges::find_if(
        tokens, [&](const AddedToken& token) { return text.substr(at).starts_with(token.text); });
    if (found == tokens.end()) {
      ++at;
      continue;
    }
    rest(text.substr(start, at - start));
    ids.push_back(found->id);
    start = at += found->text.size();
  }
  rest(text.substr(start));
}

}  // namespace

Json read_tokenizer_file(const ModelFolder& folder, const std::string& file, bool required) {
  if (!required && !folder.contains(file)) return Json::object();
  Json value = parse_json(folder.read(file), folder.describe(file));
  if (!value.is_object()) fail<InputError>("{} must hold a JSON object.", folder.describe(file));
  return value;
}

Json read_tokenizer_settings(const ModelFolder& folder) {
  Json settings = read_tokenizer_file(folder, "tokenizer_config.json");
  // The older file has the last word, unless the newer one lists the tokens. SD 2's padding depends on it.
  if (!settings.contains("added_tokens_decoder"))
    settings.update(read_tokenizer_file(folder, "special_tokens_map.json"));
  return settings;
}

AddedToken token_of(const Json& entry, std::int32_t id) {
  if (entry.is_string()) return {.text = entry, .id = id};
  return {.text = entry.at("content"), .id = id, .normalized = entry.value("normalized", false)};
}

std::vector<AddedToken> read_added_tokens(const ModelFolder& folder, const Json& whole,
                                          const Json& settings) {
  std::vector<AddedToken> tokens;
  for (const Json& entry : whole.value("added_tokens", Json::array()))
    tokens.push_back(token_of(entry, entry.at("id")));
  const Json listed = settings.value("added_tokens_decoder", Json::object());
  for (const auto& [id, entry] : listed.items()) tokens.push_back(token_of(entry, Json::parse(id)));
  const Json learnt = read_tokenizer_file(folder, "added_tokens.json");
  for (const auto& [text, id] : learnt.items())
    tokens.push_back({.text = text, .id = id, .normalized = true});
  return tokens;
}

AddedTokens::AddedTokens(std::vector<AddedToken> tokens, Normalizer normalize)
    : normalize_(std::move(normalize)) {
  for (AddedToken& token : tokens) {
    if (token.normalized) token.text = normalize_(token.text);
    if (!token.text.empty()) (token.normalized ? normalized_ : raw_).push_back(token);
  }
  for (auto* kind : {&raw_, &normalized_})
    std::ranges::stable_sort(*kind, std::greater{},
                             [](const AddedToken& token) { return token.text.size(); });
}

void AddedTokens::split(std::string_view text, TokenIds& ids,
                        const std::function<void(std::string_view)>& plain) const {
  split_at(raw_, text, ids,
           [&](std::string_view raw) { split_at(normalized_, normalize_(raw), ids, plain); });
}

}  // namespace brume
