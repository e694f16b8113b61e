#pragma once

#include "formats/stored_model.h"

// Models and their parts as users name them.
namespace brume {

struct ModelSource {
  std::string name;  // a folder, a Hub repository, a single file, or OWNER/REPOSITORY/FILE on the Hub
  HubAccess access;

  // For a single file: the model that supplies what the file lacks, if it is of the file's family.
  // Otherwise the published model of that family does.
  std::string base;
};

[[nodiscard]] StoredModel open_model(const ModelSource& source);

// A replacement for `model`'s part `which` ("vae", "unet"): from another whole model, from a folder or
// repository with only that part, or from one file under either kind of names.
[[nodiscard]] StoredPart open_part(const ModelSource& source, const StoredModel& model,
                                   const std::string& which);

}  // namespace brume
