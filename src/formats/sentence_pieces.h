#pragma once

#include <memory>
#include <optional>

#include "formats/tokenizer_files.h"

namespace brume {

// A SentencePiece model, applied as transformers applies it. Safe to use from many threads.
class SentencePieces {
 public:
  // From spiece.model, or else from `whole`, the folder's tokenizer.json. An InputError names a damaged file.
  SentencePieces(const ModelFolder& folder, const Json& whole);

  [[nodiscard]] std::string normalized(std::string_view text) const;
  void encode(std::string_view normalized_text, TokenIds& ids) const;  // appends

  [[nodiscard]] std::optional<std::int32_t> id_of(std::string_view piece) const;
  [[nodiscard]] std::int32_t size() const;

 private:
  struct Library;
  std::shared_ptr<const Library> library_;
};

}  // namespace brume
