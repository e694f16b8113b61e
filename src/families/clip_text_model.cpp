#include "families/clip_text_model.h"

#include <algorithm>

namespace brume {

// Sampling reads no more pieces than there is text for, as other programs do.
Index ClipTextModel::pieces_for(std::span<const std::string> captions, Purpose purpose) const {
  if (purpose == Purpose::Training) return most_pieces;
  Index needed = 1;
  for (const std::string& caption : captions) needed = std::max(needed, tokenizer.pieces(caption));
  return std::min(needed, most_pieces);
}

Array ClipTextModel::tokenize(std::span<const std::string> captions, Index pieces) const {
  std::vector<std::int32_t> ids;
  for (const std::string& caption : captions) ids.append_range(tokenizer.encode(caption, pieces));
  return Array::of({std::ssize(captions), pieces * tokenizer.length()}, ids);
}

ClipTextModel::Encoded ClipTextModel::operator()(Tensor ids) const {
  const Tensors states = encoder.hidden_states(ids.reshape({-1, tokenizer.length()}), dtype);
  const auto joined = [&](Tensor state) { return state.reshape({ids.dim(0), ids.dim(1), -1}); };
  return {joined(*(states.rbegin() + skipped_layers)),
          encoder.pooled(joined(states.back()), ids, tokenizer.end_token())};
}

}  // namespace brume
