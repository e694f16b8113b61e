#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "storage/model_folder.h"

namespace brume {

// Turns captions into the ids that transformers' CLIPTokenizer gives. Cheap to copy, and safe to use from
// many threads. Bytes that are not UTF-8 count as U+FFFD.
class ClipTokenizer {
 public:
  // From a model's tokenizer folder. An InputError names a file that is missing or damaged.
  explicit ClipTokenizer(const ModelFolder& folder);

  // Exactly length() ids: the start token, as much of the text as fits, the end token, and padding. Each
  // further piece is the same for the text that follows.
  [[nodiscard]] std::vector<std::int32_t> encode(std::string_view text, Index pieces = 1) const;
  [[nodiscard]] Index pieces(std::string_view text) const;  // that the whole text needs

  // The ids that the whole text needs, start and end included. encode() cuts it if this exceeds length().
  [[nodiscard]] Index count(std::string_view text) const;

  [[nodiscard]] Index length() const;
  [[nodiscard]] Index end_token() const;
  [[nodiscard]] Index vocabulary_size() const;  // one more than the largest id

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace brume
