#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "base/shape.h"

namespace brume {

// Shows how far a long job has come, with its speed and the time left: a bar below the log on a terminal, and
// an occasional log line elsewhere. Nothing is shown until the first update.
class Progress {
 public:
  Progress(std::string label, Index total, Index done = 0);  // work already `done` does not count as speed
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(Index done, std::string_view detail = {});

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  Index total_;
  Index first_;
  bool on_terminal_;
  bool finished_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point next_report_ = started_;
};

// Does work whose progress cannot be known. A terminal shows the time so far, and the log the time that it
// took.
void with_elapsed_time(const std::string& label, const std::function<void()>& work);

// "40/100, 2.00/s, 0:30 left", after doing `done - first` in `seconds`.
[[nodiscard]] std::string describe_progress(Index first, Index done, Index total, double seconds);

}  // namespace brume
