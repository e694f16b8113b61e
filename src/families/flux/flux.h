#pragma once

#include "families/family.h"
#include "families/published_shapes.h"

namespace brume {

// Flux dev and schnell: a flow-matching transformer, on T5's tokens and CLIP's pooled text.
[[nodiscard]] std::unique_ptr<Family> open_flux(const StoredModel& model, const Options& options,
                                                Purpose purpose);

[[nodiscard]] PublishedShapes published_flux();

}  // namespace brume
