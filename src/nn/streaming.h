#pragma once

#include <span>

#include "engine/compiled.h"
#include "nn/parameters.h"

namespace brume {

struct StreamedWeights {
  const Parameters* parameters;
  StoredTensors stored;
};

// Gives what `trace` makes of each call's arguments, with only one block's share of `weights` in the engine
// at a time. Each block is loaded once, and sees every call before the next. Other weights must be in the
// engine.
[[nodiscard]] std::vector<Arrays> run_streamed(Engine& engine, const Compiled::Trace& trace,
                                               std::span<const StreamedWeights> weights,
                                               std::span<const Arrays> calls);

}  // namespace brume
