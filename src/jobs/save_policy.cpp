#include "jobs/save_policy.h"

#include "base/log.h"

namespace brume {

bool saves_after(const Options& options, Index steps) {
  const Index every = options.checkpoint_every.value_or(0);
  return every > 0 && steps % every == 0;
}

bool saves_at_end(const Options& options, Index total) {
  const bool is_turned_off = options.checkpoint_every == -1 && !options.given("save_final_checkpoint");
  return (options.save_final_checkpoint && !is_turned_off) || saves_after(options, total);
}

bool keeps_optimizer(const Options& options) { return options.save_optimizer || options.ema_decay; }

TensorTypes checkpoint_buffers(const Optimizer& optimizer, bool with_optimizer) {
  return with_optimizer ? optimizer.state() : optimizer.weights();
}

void warn_of_unsaved_state(const Options& options, Index total) {
  if (const Index every = options.checkpoint_every.value_or(0); every == -1 || every >= total)
    log::warn(
        "checkpoint_every is {}, so no checkpoint is saved before the last of the run's {} steps, and a kill "
        "or a crash "
        "loses them. Set checkpoint_every to the most steps that you can afford to lose.",
        every, total);
  if (!saves_at_end(options, total))
    log::warn(
        "No checkpoint is saved at the end, so the finished run cannot be continued. Set "
        "save_final_checkpoint=true.");
  if (!keeps_optimizer(options))
    log::warn(
        "save_optimizer is false, so a run that resumes from a planned checkpoint has a new optimiser, and "
        "differs from an undisturbed one. Set save_optimizer=true.");
}

}  // namespace brume
