#pragma once

#include "config/options.h"

// How held-out samples are read, by evaluation and by the jobs that make or inspect them.
namespace brume {

inline constexpr auto kTimestepsFeature = "timesteps";  // of a record in an evaluation set

// The options that read each sample once, in order, and show it as it is.
[[nodiscard]] Options in_plain_order(Options options);
// Those that read eval_data_dir so, as their training data.
[[nodiscard]] Options for_evaluation(const Options& training);

}  // namespace brume
