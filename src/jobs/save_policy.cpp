#include "jobs/save_policy.h"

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

}  // namespace brume
