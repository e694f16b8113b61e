#pragma once

#include "base/files.h"

namespace brume {

// The bytes that this machine has, or the lowest limit of this process's control groups, as in a container or
// a Slurm job. Tests give another root.
[[nodiscard]] Index host_memory_limit(const Path& root = "/");

}  // namespace brume
