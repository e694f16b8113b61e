#pragma once

#include "formats/byte_pairs.h"
#include "formats/tokenizer_files.h"

namespace brume {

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
