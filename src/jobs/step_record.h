#pragma once

#include <chrono>

#include "base/progress.h"
#include "base/time_spent.h"
#include "diffusion/objective.h"
#include "engine/engine.h"
#include "jobs/monitor.h"

namespace brume {

// A step that the devices may still be working on.
struct StartedStep {
  // This host's rows of one pass.
  struct Rows {
    Reading errors;                     // of the program's whole batch
    std::map<Index, double> timesteps;  // by their places in it, without padding
  };

  Index number = 0;
  std::chrono::steady_clock::time_point started;
  TimeSpent spent;                   // in getting it under way
  std::vector<std::string> samples;  // this host's
  std::vector<Rows> passes;
  double blind_error = 0;  // of a prediction of zeros
  Reading loss;
  Reading gradient_norm;
  std::optional<Reading> largest_gradient;
  double learning_rate = 0;
  std::optional<Reading> found_rate;  // which multiplies it
  double flops_per_device = 0;

  void add_pass(std::span<const Item> items, const NoisedBatch& batch, const Reading& errors,
                const HostShare& share);
};

// Tells of each step in the run's records, the log and the progress bar.
class StepRecord {
 public:
  StepRecord(Monitor& monitor, Engine& engine, const Options& options, Index first_step, Index total,
             Index failed_before);

  // Waits for it. `afterwards` may then measure more for the same line, in time that is no step's.
  void add(const StartedStep& step, const std::function<Scalars()>& afterwards);

  // Steps whose loss or gradients were not finite.
  [[nodiscard]] Index failed_in_a_row() const { return failed_; }

 private:
  [[nodiscard]] Scalars scalars_of(const StartedStep& step, const HostStep& times) const;

  Monitor* monitor_;
  const Engine* engine_;
  std::optional<double> peak_flops_;
  Progress progress_;
  Index log_period_;
  Index failed_;
  double core_wait_;  // seconds, up to the last step
  std::chrono::steady_clock::time_point last_ended_;
};

}  // namespace brume
