#pragma once

#include "families/family.h"
#include "jobs/run_folder.h"

namespace brume {

// An InputError says that the disk could not take the checkpoints and the result of the steps after `done`.
// `state` is what a checkpoint holds.
void require_disk_room(const RunFolder& run, const Family& family, const TensorTypes& state, Index done,
                       Index total);

// Whether a checkpoint follows the last step.
[[nodiscard]] bool saves_at_end(const Options& options, Index total);

}  // namespace brume
