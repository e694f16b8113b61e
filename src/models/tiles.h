#pragma once

#include <functional>

#include "base/array.h"

namespace brume {

// Both count the clip's own positions: pixels when encoding, latents when decoding.
struct Tiling {
  Index side;  // a tile has at most side * side positions a frame
  Index unit;  // its edges lie at multiples of this, as do the clip's
};

// Runs a convolutional network over a clip, [batch, frames, height, width, channels], in memory that does not
// grow with the frames' size. A clip that fits in one tile goes through whole. Other clips are cut into
// overlapping tiles of one shape, whose results are blended. The network may scale every axis but the batch.
[[nodiscard]] Array in_tiles(const Array& clip, const Tiling& tiling,
                             const std::function<Array(const Array&)>& network);

}  // namespace brume
