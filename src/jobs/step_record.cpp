#include "jobs/step_record.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"

namespace brume {

StepRecord::StepRecord(const std::optional<Path>& folder, Index first_step, Index total, Index log_period,
                       Index failed_before)
    : progress_("Training", total, first_step), log_period_(log_period), failed_(failed_before) {
  if (folder) metrics_.emplace(*folder, first_step);
}

void StepRecord::add(const StartedStep& step, const std::function<Scalars()>& afterwards) {
  const auto value = [](const Reading& scalar) -> double { return scalar.get().values<float>()[0]; };
  const double loss = value(step.loss);
  const double norm = value(step.gradient_norm);
  // Time spent queueing behind the step before is not this one's.
  const auto begun = std::max(step.started, last_ended_);
  last_ended_ = std::chrono::steady_clock::now();
  const double seconds = std::chrono::duration<double>(last_ended_ - begun).count();
  const double teraflops = step.flops_per_device / 1e12;
  Scalars scalars{
      {"learning/loss", loss},
      {"learning/grad_norm", norm},
      {"learning/current_learning_rate", step.learning_rate * step.found_rate.transform(value).value_or(1)},
      {"perf/step_time_seconds", seconds},
      {"perf/per_device_tflops", teraflops},
      {"perf/per_device_tflops_per_sec", teraflops / seconds}};
  if (step.number % log_period_ == 0) {
    log::info("completed step: {}, seconds: {:.3f}, TFLOP/s/device: {:.3f}, loss: {:.3f}", step.number,
              seconds, teraflops / seconds, loss);
  }
  failed_ = std::isfinite(norm) ? 0 : failed_ + 1;
  if (failed_ > 0)
    log::warn("Step {} changed nothing, because its {} not finite. It had the samples {:n}.", step.number,
              std::isfinite(loss) ? "gradients are" : "loss is", step.samples);
  progress_.update(step.number + 1, std::format("loss {:.4f}", loss));
  if (Scalars more = afterwards(); !more.empty()) {
    scalars.merge(more);
    last_ended_ = std::chrono::steady_clock::now();
  }
  if (metrics_) metrics_->add(step.number, scalars);
}

}  // namespace brume
