#pragma once

#include "formats/lora.h"

namespace brume::lora {

[[nodiscard]] Index rank_of(const LoraLayer& layer);
[[nodiscard]] double alpha_of(const LoraLayer& layer);

// A copy of a tensor that was read from `file`, which outlives that file's being written anew. An InputError
// says that it is not finite.
[[nodiscard]] Array finite_copy(const Array& values, const StoredTensors& file, const std::string& name);

// The same weight change under another scale, which must not be zero. `up` takes the difference, in float32.
[[nodiscard]] LoraLayer with_scale(LoraLayer layer, double scale);

// A layer of the same sizes and scale that changes nothing.
[[nodiscard]] LoraLayer unchanging_like(const LoraLayer& layer);

// `values` in `dtype` if that loses nothing, and otherwise as they are.
[[nodiscard]] Array narrowed(const Array& values, DType dtype);

// The change to a weight whose two halves along the first axis have changed places.
[[nodiscard]] LoraLayer with_halves_swapped(LoraLayer layer);

// One linear layer for several that are joined along the first axis, under the first one's scale. `up` is
// block-diagonal, unless they share their `down`. `rows` has each piece's outputs, and null pieces no change.
[[nodiscard]] LoraLayer fused(std::span<const LoraLayer* const> pieces, std::span<const Index> rows);

// The change to `count` outputs from `first` of a linear layer, without the ranks that do not reach them.
[[nodiscard]] std::optional<LoraLayer> piece_of(const LoraLayer& layer, Index first, Index count);

}  // namespace brume::lora
