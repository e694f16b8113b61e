#include "jobs/step_record.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "monitor/statistics.h"
#include "monitor/vitals.h"

namespace brume {
namespace {

double value_of(const Reading& scalar) { return scalar.get().values<float>()[0]; }

// Where there is no progress bar, every step has its line unless log_period asks otherwise. MaxDiffusion's
// files have periods that no run reaches, and still get each line.
Index steps_between_lines(const Options& options, Index total) {
  const bool is_chosen = !is_default(options, "log_period") && options.log_period <= total;
  return is_chosen || isatty(STDERR_FILENO) != 0 ? options.log_period : 1;
}

std::vector<Draw> draws_of(const StartedStep& step) {
  constexpr Index kMost = 32;  // which are plenty to average
  std::vector<Draw> draws;
  for (const StartedStep::Rows& rows : step.passes) {
    const Array errors = rows.errors.get();
    for (const auto& [place, timestep] : rows.timesteps | std::views::take(kMost - std::ssize(draws)))
      draws.emplace_back(step.number, timestep, errors.values<float>()[place]);
  }
  return draws;
}

}  // namespace

void StartedStep::add_pass(std::span<const Item> items, const NoisedBatch& batch, const Reading& errors,
                           const HostShare& share) {
  Rows& rows = passes.emplace_back(errors);
  const Index first = share.in_one_program ? share.index * std::ssize(items) : 0;
  for (const auto& [row, item] : std::views::enumerate(items)) {
    if (item.is_padding()) continue;
    samples.push_back(item.source);
    rows.timesteps[first + row] = batch.timesteps.values<float>()[row];
  }
  const Index stride = (batch.target.size() / 1024) | 1;  // odd, so that it meets every channel
  blind_error = mean_of(batch.target.values<float>() | std::views::stride(stride),
                        [](float value) { return value * value; });
}

StepRecord::StepRecord(Monitor& monitor, Engine& engine, const Options& options, Index first_step,
                       Index total, Index failed_before)
    : monitor_(&monitor),
      engine_(&engine),
      peak_flops_(engine.peak_flops(options.activations_dtype)),
      progress_("Training", total, first_step),
      log_period_(steps_between_lines(options, total)),
      failed_(failed_before),
      core_wait_(core_wait_seconds()) {}

Scalars StepRecord::scalars_of(const StartedStep& step, const HostStep& times) const {
  const auto gigabytes = [](Index bytes) { return static_cast<double>(bytes) / 1e9; };
  const double norm = value_of(step.gradient_norm);
  Scalars scalars{{"learning/loss", value_of(step.loss)},
                  {"learning/grad_norm", norm},
                  {"learning/max_grad_norm", norm},  // MaxDiffusion's name for it
                  {"learning/current_learning_rate",
                   step.learning_rate * step.found_rate.transform(value_of).value_or(1)},
                  {"perf/step_time_seconds", times.seconds},
                  {"perf/data_wait_seconds", times.data_wait},
                  {"perf/per_device_tflops", step.flops_per_device / 1e12},
                  {"perf/per_device_tflops_per_sec", step.flops_per_device / 1e12 / times.seconds},
                  {"memory/host_gb", gigabytes(times.memory)}};
  if (step.largest_gradient) scalars["learning/max_abs_grad"] = value_of(*step.largest_gradient);
  if (peak_flops_) scalars["perf/utilisation"] = step.flops_per_device / times.seconds / *peak_flops_;
  if (times.compiling > 0) scalars["perf/compile_seconds"] = times.compiling;
  if (const double encoding = step.spent[Activity::Encoding]; encoding > 0)
    scalars["perf/encoding_seconds"] = encoding;
  if (times.host_wait > 0) scalars["perf/host_wait_seconds"] = times.host_wait;
  if (const MemoryUse memory = engine_->memory(); memory.capacity) {
    scalars["memory/device_gb"] = gigabytes(memory.buffers);
    if (memory.peak) scalars["memory/device_peak_gb"] = gigabytes(*memory.peak);
  }
  return scalars;
}

void StepRecord::add(const StartedStep& step, const std::function<Scalars()>& afterwards) {
  const double loss = value_of(step.loss);
  const double norm = value_of(step.gradient_norm);
  // Time spent queueing behind the step before is not this one's.
  const auto begun = std::max(step.started, last_ended_);
  last_ended_ = std::chrono::steady_clock::now();
  const HostStep times{.step = step.number,
                       .seconds = std::chrono::duration<double>(last_ended_ - begun).count(),
                       .data_wait = step.spent[Activity::WaitingForData],
                       .host_wait = step.spent[Activity::WaitingForHosts],
                       .compiling = step.spent[Activity::Compiling],
                       .memory = process_memory().own};
  Scalars scalars = scalars_of(step, times);
  const double waited_before = std::exchange(core_wait_, core_wait_seconds());
  scalars["perf/core_wait_seconds"] = std::min(core_wait_ - waited_before, times.seconds);
  if (step.number % log_period_ == 0) {
    log::info("completed step: {}, seconds: {:.3f}, TFLOP/s/device: {:.3f}, loss: {:.3f}", step.number,
              times.seconds, scalars.at("perf/per_device_tflops_per_sec"), loss);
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
  monitor_->add_step(times, scalars, draws_of(step), step.blind_error);
}

}  // namespace brume
