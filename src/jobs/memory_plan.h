#pragma once

#include "config/options.h"
#include "engine/engine.h"
#include "graph/remat.h"

namespace brume {

// The settings that trade time for memory.
struct MemoryPlan {
  Options::Remat remat = Options::Remat::None;
  bool offloads_encoders = false;
  bool streams_denoiser = false;

  [[nodiscard]] std::optional<RematPolicy> policy(const Options& options) const;
  [[nodiscard]] std::string describe() const;  // as options
};

// Those that the options allow and that could make a difference, the fastest first.
[[nodiscard]] std::vector<MemoryPlan> memory_plans(const Options& options, bool keeps_encoders,
                                                   bool on_accelerator);

// Throws an InputError with both figures, and the keys that would lower the first.
[[noreturn]] void refuse_training(Index needed, Index room, const Options& options);

// The bytes of the host's memory that each of the processes on this machine may plan with. It does not depend
// on what is free just now, so that a resumed run gets the same plan.
[[nodiscard]] Index host_room(Index processes);

// The bytes that each of the engine's devices has for training.
[[nodiscard]] Index device_room(const Engine& engine, const Options& options, Index processes);

}  // namespace brume
