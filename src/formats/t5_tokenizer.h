#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "storage/model_folder.h"

namespace brume {

// Turns captions into the ids that transformers gives for T5 and UMT5. Cheap to copy, and safe to use from
// many threads.
class T5Tokenizer {
 public:
  // From a model's tokenizer folder. An InputError names a file that is missing or damaged.
  explicit T5Tokenizer(const ModelFolder& folder);

  // Exactly `length` ids: as much of the text as fits, the end token, and padding.
  [[nodiscard]] std::vector<std::int32_t> encode(std::string_view text, Index length) const;

  [[nodiscard]] Index count(std::string_view text) const;  // the ids that the whole text needs, with the end
  [[nodiscard]] Index vocabulary_size() const;             // one more than the largest id

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace brume
