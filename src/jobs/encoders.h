#pragma once

#include <span>

#include "families/family.h"

namespace brume {

// A family's encoders as functions of arrays. Their weights must be in the engine when they are called.
class Encoders {
 public:
  Encoders(Engine& engine, const Family& family);

  [[nodiscard]] Arrays tokenize(std::span<const std::string> captions) const;

  Compiled text;    // Family::encode_text
  Compiled pixels;  // Family::encode_pixels

 private:
  const Family* family_;
};

// Joins each name's arrays along a new first axis, or along their own.
[[nodiscard]] Arrays stack(std::span<const Arrays> rows);
[[nodiscard]] Arrays concatenate(std::span<const Arrays> pieces);

// What a batch of captions is before the text encoder, and after it.
[[nodiscard]] TensorTypes token_types(const Family& family, Index batch);
[[nodiscard]] TensorTypes conditioning_types(const Family& family, Index batch);

}  // namespace brume
