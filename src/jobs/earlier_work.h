#pragma once

#include "jobs/provenance.h"
#include "jobs/run_folder.h"

// What a run's folder holds already, held against the command that is starting, which `now` describes.
namespace brume {

// An InputError keeps work that this command would not make again from being replaced, or from passing for
// the result of other options.
void require_same_options(const Provenance& work, const Path& folder, const Provenance& now);

// Likewise for a result that is ahead of every checkpoint. The error says why, and how to train on from it.
void require_same_result(const RunFolder& run, const Provenance& result, const Provenance& now);

// For a claimed run without a checkpoint: warns of the steps that an earlier process took, if any.
void report_lost_steps(const RunFolder& run);

// Whether the result of `total` steps is there, or one that stopped early. If so, it says so.
[[nodiscard]] bool is_finished(const RunFolder& run, const Provenance& now, Index total);

// That the newest checkpoint can be continued, by its small files alone.
void check_resumable(const RunFolder& run, const Provenance& now);

}  // namespace brume
