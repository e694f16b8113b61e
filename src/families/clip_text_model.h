#pragma once

#include "families/family.h"
#include "formats/clip_tokenizer.h"
#include "models/clip_text.h"

namespace brume {

// CLIP's tokenizer and text encoder together. A long caption is read in pieces of the tokenizer's length.
struct ClipTextModel {
  ClipTokenizer tokenizer;
  ClipTextEncoder encoder;
  DType dtype;           // that it computes in
  Index skipped_layers;  // at its end
  Index most_pieces;

  [[nodiscard]] Index pieces_for(std::span<const std::string> captions, Purpose purpose) const;
  [[nodiscard]] bool truncates(std::string_view caption) const {
    return tokenizer.pieces(caption) > most_pieces;
  }
  // I32 [captions, pieces * the tokenizer's length]
  [[nodiscard]] Array tokenize(std::span<const std::string> captions, Index pieces) const;

  struct Encoded {
    Tensor states;  // [batch, tokens, width], from before the skipped layers and the final norm
    Tensor pooled;  // [batch, width], of the first piece
  };
  [[nodiscard]] Encoded operator()(Tensor ids) const;  // each piece is encoded by itself
};

}  // namespace brume
