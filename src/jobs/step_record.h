#pragma once

#include <chrono>

#include "base/progress.h"
#include "engine/engine.h"
#include "jobs/metrics.h"

namespace brume {

// A step that the devices may still be working on.
struct StartedStep {
  Index number = 0;
  std::chrono::steady_clock::time_point started;
  std::vector<std::string> samples;  // this host's
  Reading loss;
  Reading gradient_norm;
  double learning_rate = 0;
  std::optional<Reading> found_rate;  // which multiplies it
  double flops_per_device = 0;
};

// Tells of each step in the metrics files, the log and the progress bar.
class StepRecord {
 public:
  // Without a folder, it writes no files.
  StepRecord(const std::optional<Path>& folder, Index first_step, Index total, Index log_period,
             Index failed_before);

  // Waits for it. `afterwards` may then measure more for the same line, in time that is no step's.
  void add(const StartedStep& step, const std::function<Scalars()>& afterwards);

  [[nodiscard]] Index failed_in_a_row() const {
    return failed_;
  }  // steps whose loss or gradients were not finite

 private:
  std::optional<MetricsFiles> metrics_;
  Progress progress_;
  Index log_period_;
  Index failed_;
  std::chrono::steady_clock::time_point last_ended_;
};

}  // namespace brume
