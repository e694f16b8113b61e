#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/hosts.h"
#include "engine/native/arena.h"
#include "engine/native/buffer.h"
#include "engine/native/recording.h"

namespace brume::native {

// What an engine's programs have in common.
struct Shared {
  Buffers buffers;
  Arena arena;
  Hosts* hosts = nullptr;
  std::vector<std::string> to_sum;  // prefixes of the next program's outputs
  std::weak_ptr<Recording> recording;
};

// Runs the plan's steps in order. `shared` must outlive it.
[[nodiscard]] std::unique_ptr<Program> make_program(Plan plan, Shared& shared);

}  // namespace brume::native
