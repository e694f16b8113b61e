#include "base/phase.h"

#include <chrono>
#include <fstream>
#include <mutex>
#include <utility>

#include "base/files.h"

namespace brume {
namespace {

struct Shared {
  std::mutex mutex;
  Phase phase{.name = "starting"};
  std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
  std::ofstream log;

  void end_phase() {
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double> spent = now - std::exchange(since, now);
    if (log.is_open()) log << phase.name << ": " << spent.count() << " s\n" << std::flush;
  }
};

Shared& shared() {
  static Shared state;
  return state;
}

}  // namespace

void enter_phase(std::string name) {
  const std::scoped_lock lock(shared().mutex);
  shared().end_phase();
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

PhaseLog::PhaseLog(const std::filesystem::path& file) {
  check_writable(file);
  const std::scoped_lock lock(shared().mutex);
  shared().log.open(file, std::ios::app);
  shared().log << std::fixed;
}

PhaseLog::~PhaseLog() {
  const std::scoped_lock lock(shared().mutex);
  shared().end_phase();
  shared().log.close();
}

}  // namespace brume
