#pragma once

#include "formats/byte_pairs.h"
#include "storage/model_folder.h"

namespace brume {

// A token that is picked out of the text before it is cut into words.
struct AddedToken {
  std::string text;
  std::int32_t id = 0;
  bool normalized = false;  // matched in the normalised text, so in any letter case
};

struct ClipVocabulary {
  BytePairs pairs;
  std::vector<AddedToken> added;
  std::int32_t start = 0;
  std::int32_t end = 0;
  std::int32_t padding = 0;
  Index length = 0;  // of an encoded caption
  Index size = 0;
};

// From tokenizer.json, which transformers 5 saves, or from vocab.json and merges.txt.
[[nodiscard]] ClipVocabulary read_clip_vocabulary(const ModelFolder& folder);

}  // namespace brume
