#pragma once

#include "config/settings.h"

// MaxDiffusion's configurations, in Brume's terms. Most of its keys are options as they stand; this is the
// rest.
namespace brume::maxdiffusion {

[[nodiscard]] bool wrote(const std::vector<Setting>& file);

// Leaves only options, and logs the keys that have no effect.
void translate(UserSettings& settings, Problems& problems);

}  // namespace brume::maxdiffusion
