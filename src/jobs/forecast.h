#pragma once

#include "jobs/memory_parts.h"
#include "jobs/training_setup.h"

namespace brume {

// What a run will take. Sizes are bytes on each device.
struct Forecast {
  MemoryParts training;
  Index encoding = 0;  // in all, while the cache is filled
  Index previews = 0;  // and while they are drawn
  Index program = 0;   // where devices share the host's memory: its code, kernels and waiting batches
  Index peak = 0;
  Index room = 0;  // for all but the program
  std::vector<std::pair<std::string, Index>> largest_buffers;

  double flops = 0;  // of a typical step, on all devices
  std::optional<double> step_seconds;
  std::string basis;  // of that time
};

// It compiles the step for the largest bucket.
[[nodiscard]] Forecast make_forecast(TrainingSetup& setup, const Site& site);

}  // namespace brume
