#pragma once

#include "config/options.h"

namespace brume {

// Trains, or resumes the run of that name.
void train(const Options& options);

// Samples, with the run's trained weights if it has any, and returns the files written.
std::vector<Path> generate(const Options& options);

}  // namespace brume
