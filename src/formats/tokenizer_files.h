#pragma once

#include <functional>

#include "base/json.h"
#include "storage/model_folder.h"

// What the tokenizers of transformers have in common.
namespace brume {

using TokenIds = std::vector<std::int32_t>;

// A token that is picked out of the text before it is cut into words.
struct AddedToken {
  std::string text;
  std::int32_t id = 0;
  bool normalized = false;  // matched in the normalised text, so for CLIP in any letter case
};

// An empty object stands for a file that is absent and not required.
[[nodiscard]] Json read_tokenizer_file(const ModelFolder& folder, const std::string& file,
                                       bool required = false);

// tokenizer_config.json, with special_tokens_map.json where that counts.
[[nodiscard]] Json read_tokenizer_settings(const ModelFolder& folder);

// From its text, or from an object with its "content".
[[nodiscard]] AddedToken token_of(const Json& entry, std::int32_t id = 0);

// Those that tokenizer.json (`whole`), the settings and added_tokens.json list, in that order.
[[nodiscard]] std::vector<AddedToken> read_added_tokens(const ModelFolder& folder, const Json& whole,
                                                        const Json& settings);

// Cuts a text at its added tokens, before and after it is normalised.
class AddedTokens {
 public:
  using Normalizer = std::function<std::string(std::string_view)>;

  AddedTokens(std::vector<AddedToken> tokens, Normalizer normalize);

  // Appends the added tokens' ids, and passes the normalised stretches between them to `plain`.
  void split(std::string_view text, TokenIds& ids, const std::function<void(std::string_view)>& plain) const;

 private:
  Normalizer normalize_;
  std::vector<AddedToken> raw_;  // the longest first
  std::vector<AddedToken> normalized_;
};

}  // namespace brume
