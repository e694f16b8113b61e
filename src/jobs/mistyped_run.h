#pragma once

#include "jobs/run_folder.h"

namespace brume {

// Sampling takes any run_name, so an InputError refuses only an evident slip: the run does not exist, and a
// run beside it that trained the same model has nearly its name.
void refuse_mistyped_run(const RunFolder& run, const Options& options);

}  // namespace brume
