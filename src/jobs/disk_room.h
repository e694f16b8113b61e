#pragma once

#include <algorithm>

#include "families/family.h"
#include "jobs/run_folder.h"

namespace brume {

// Room that a run will take on one of this machine's disks.
struct DiskNeed {
  std::string purpose;  // "checkpoints and the result"
  Path folder;          // which need not exist yet
  Index bytes = 0;
  Index at_most = 0;  // if more may be needed than is sure
  std::string remedy;

  [[nodiscard]] Index most() const { return std::max(bytes, at_most); }
};

// For the steps after `done`. `state` is what a checkpoint holds.
[[nodiscard]] DiskNeed room_for_saves(const RunFolder& run, const Family& family, const TensorTypes& state,
                                      Index done, Index total);

[[nodiscard]] std::optional<Index> free_bytes(const Path& folder);

// Notes each disk that cannot take all that is sure to go to it, and warns of one that may not.
void check_disks(std::span<const DiskNeed> needs, Problems& problems);

}  // namespace brume
