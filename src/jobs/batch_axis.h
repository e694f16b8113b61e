#pragma once

#include <span>

#include "base/array.h"

// Adding and removing the batch axis of named tensors.
namespace brume {

// Joins each name's arrays along a new first axis, or along their own.
[[nodiscard]] Arrays stack(std::span<const Arrays> rows);
[[nodiscard]] Arrays concatenate(std::span<const Arrays> pieces);

[[nodiscard]] TensorTypes with_batch(TensorTypes types, Index batch);
[[nodiscard]] Arrays row_of(Arrays batch, Index row);

}  // namespace brume
