#pragma once

#include "formats/model_source.h"
#include "storage/storage.h"

// MaxDiffusion's checkpoints, which Orbax writes: a folder for each step, and in that one for each item.
namespace brume::orbax {

// The folder of the latest whole step that is in `folder`, or is it, or holds it. An InputError refuses
// several runs', and a folder of checkpoints that Brume cannot read.
[[nodiscard]] std::optional<Path> newest_step(const Storage& storage, const Path& folder);

// As open_model and open_part.
[[nodiscard]] StoredModel read_model(const Path& step, const ModelSource& source);
[[nodiscard]] StoredPart read_part(const Path& step, const StoredModel& model, const std::string& which);

}  // namespace brume::orbax
