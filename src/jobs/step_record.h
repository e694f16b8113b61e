#pragma once

#include <chrono>

#include "base/progress.h"
#include "engine/compiled.h"
#include "jobs/metrics.h"

namespace brume {

// A step that the devices may still be working on.
struct StartedStep {
  Index number = 0;
  std::chrono::steady_clock::time_point started;
  std::vector<Readings> results;  // of each batch
  Reading gradient_norm;
  double learning_rate = 0;
  double flops_per_device = 0;
};

// Tells of each step in metrics.jsonl, the log and the progress bar.
class StepRecord {
 public:
  StepRecord(const Path& metrics_file, Index first_step, Index total, Index log_period);

  // Waits for it. `afterwards` may then measure more for the same line, in time that is no step's.
  void add(const StartedStep& step, const std::function<Scalars()>& afterwards);

  [[nodiscard]] Index failed_in_a_row() const { return failed_; }  // steps whose gradients were not finite

 private:
  MetricsFile metrics_;
  Progress progress_;
  Index log_period_;
  Index failed_ = 0;
  std::chrono::steady_clock::time_point last_ended_;
};

}  // namespace brume
