#pragma once

#include "families/family.h"
#include "families/published_shapes.h"

namespace brume {

// Wan 2.1: a flow-matching transformer of clips, on UMT5's tokens and perhaps a first frame.
[[nodiscard]] std::unique_ptr<Family> open_wan(const StoredModel& model, const Options& options,
                                               Purpose purpose);

[[nodiscard]] PublishedShapes published_wan();

}  // namespace brume
