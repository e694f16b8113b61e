#pragma once

#include "config/options.h"
#include "nn/optimizer.h"

// When a run makes checkpoints, and what they hold.
namespace brume {

[[nodiscard]] bool saves_after(const Options& options, Index steps);  // as checkpoint_every asks
[[nodiscard]] bool saves_at_end(const Options& options, Index total);

[[nodiscard]] bool keeps_optimizer(const Options& options);  // in the checkpoints that are planned
[[nodiscard]] TensorTypes checkpoint_buffers(const Optimizer& optimizer, bool with_optimizer);

// Of what the options would lose if the run were killed, or were to be trained further.
void warn_of_unsaved_state(const Options& options, Index total);

}  // namespace brume
