#pragma once

#include "formats/stored_model.h"

// Models and their parts as users name them.
namespace brume {

struct ModelSource {
  std::string name;  // a folder, a Hub repository, a single file, or OWNER/REPOSITORY/FILE on the Hub
  HubAccess access;

  // For a single file or MaxDiffusion's checkpoint: the model that supplies what it lacks, if that is of its
  // family. Otherwise the published model of that family does.
  std::string base;
  bool prefers_flax = false;
};

[[nodiscard]] StoredModel open_model(const ModelSource& source);

// A replacement for `model`'s part `which` ("vae", "unet"): from another whole model, from a folder or
// repository with only that part, or from one file under either kind of names.
[[nodiscard]] StoredPart open_part(const ModelSource& source, const StoredModel& model,
                                   const std::string& which);

}  // namespace brume
