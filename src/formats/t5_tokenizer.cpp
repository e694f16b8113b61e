#include "formats/t5_tokenizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/sentence_pieces.h"

namespace brume {
namespace {

constexpr int kUsualSentinels = 100;
constexpr int kMostSentinels = 10'000;

}  // namespace

struct T5Tokenizer::Tables {
  SentencePieces pieces;
  std::optional<AddedTokens> added;
  std::int32_t end = 0;
  std::int32_t padding = 0;
  Index size = pieces.size();

  Tables(const ModelFolder& folder, const Json& whole, const Json& settings) : pieces(folder, whole) {
    std::vector<AddedToken> tokens = read_added_tokens(folder, whole, settings);
    const auto pick_out = [&](AddedToken token, std::optional<std::int32_t> otherwise) {
      if (const auto listed = std::ranges::find(tokens, token.text, &AddedToken::text);
          listed != tokens.end())
        return listed->id;
      const auto id = pieces.id_of(token.text).or_else([&] { return otherwise; });
      if (!id)
        fail<InputError>("The token {:.80?} of {} is not in its vocabulary.", token.text, folder.name());
      token.id = *id;
      return tokens.emplace_back(token).id;
    };
    end = pick_out(token_of(settings.value("eos_token", Json("</s>"))), std::nullopt);
    padding = pick_out(token_of(settings.value("pad_token", Json("<pad>"))), std::nullopt);
    pick_out(token_of(settings.value("unk_token", Json("<unk>"))), std::nullopt);

    // The sentinels follow the pieces, the last first.
    const int sentinels = std::min(settings.value("extra_ids", kUsualSentinels), kMostSentinels);
    for (int i = 0; i < sentinels; ++i)
      pick_out({.text = std::format("<extra_id_{}>", i)}, pieces.size() + sentinels - 1 - i);

    for (const AddedToken& token : tokens) {
      if (token.id < 0) fail<InputError>("{} has a negative id.", folder.name());
      size = std::max(size, Index{token.id} + 1);
    }
    added.emplace(std::move(tokens), [this](std::string_view text) { return pieces.normalized(text); });
  }

  [[nodiscard]] TokenIds ids_of(std::string_view text) const {
    TokenIds ids;
    added->split(text, ids, [&](std::string_view plain) { pieces.encode(plain, ids); });
    return ids;
  }
};

T5Tokenizer::T5Tokenizer(const ModelFolder& folder) try
    : tables_(std::make_shared<Tables>(folder, read_tokenizer_file(folder, "tokenizer.json"),
                                       read_tokenizer_settings(folder))) {
} catch (const Json::exception& problem) {
  fail<InputError>("{} does not hold a T5 tokenizer's files ({:.200}).", folder.name(), problem.what());
}

TokenIds T5Tokenizer::encode(std::string_view text, Index length) const {
  TokenIds ids = tables_->ids_of(text);
  ids.resize(std::min(std::ssize(ids), length - 1));
  ids.push_back(tables_->end);
  ids.resize(length, tables_->padding);
  return ids;
}

Index T5Tokenizer::count(std::string_view text) const { return std::ssize(tables_->ids_of(text)) + 1; }
Index T5Tokenizer::vocabulary_size() const { return tables_->size; }

}  // namespace brume
