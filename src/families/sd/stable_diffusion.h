#pragma once

#include "families/family.h"
#include "families/published_shapes.h"

namespace brume {

// Stable Diffusion 1 and 2: a CLIP text encoder, a UNet and a VAE. A model without a VAE works in pixels.
[[nodiscard]] std::unique_ptr<Family> open_stable_diffusion(const StoredModel& model, const Options& options,
                                                            Purpose purpose);

[[nodiscard]] PublishedShapes published_stable_diffusion();

}  // namespace brume
