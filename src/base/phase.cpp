#include "base/phase.h"

#include <mutex>
#include <utility>

namespace brume {
namespace {

struct Shared {
  std::mutex mutex;
  Phase phase{.name = "starting"};
};

Shared& shared() {
  static Shared state;
  return state;
}

}  // namespace

void enter_phase(std::string name) {
  const std::scoped_lock lock(shared().mutex);
  shared().phase = {std::move(name), shared().phase.beats + 1};
}

void note_progress() {
  const std::scoped_lock lock(shared().mutex);
  ++shared().phase.beats;
}

Phase current_phase() {
  const std::scoped_lock lock(shared().mutex);
  return shared().phase;
}

}  // namespace brume
