#pragma once

#include "families/family.h"
#include "families/published_shapes.h"

namespace brume {

// Stable Diffusion XL: two CLIP text encoders, and a UNet that is told each picture's size and crop.
[[nodiscard]] std::unique_ptr<Family> open_sdxl(const StoredModel& model, const Options& options,
                                                Purpose purpose);

[[nodiscard]] PublishedShapes published_sdxl();

}  // namespace brume
