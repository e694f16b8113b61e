#include "base/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace brume {

Index host_memory_limit(const Path& root) {
  Index limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is "number:controllers:path". Version 2's names no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && controllers != "memory") continue;
    const Path top = root / "sys/fs/cgroup" / controllers;
    // A container may see its own group at the top, whatever the path says.
    for (Path group = Path(path).relative_path();; group = group.parent_path()) {
      std::ifstream file(top / group / (controllers.empty() ? "memory.max" : "memory.limit_in_bytes"));
      if (Index bytes = 0; file >> bytes) limit = std::min(limit, bytes);
      if (group.empty()) break;
    }
  }
  return limit;
}

}  // namespace brume
