#include "base/progress.h"

#include <unistd.h>

#include <cmath>
#include <format>
#include <future>
#include <indicators/progress_bar.hpp>
#include <sstream>
#include <utility>

#include "base/log.h"
#include "base/phase.h"

namespace brume {
namespace {

constexpr std::chrono::milliseconds kBetweenBars{100};
constexpr std::chrono::milliseconds kBetweenLines{15'000};

std::string clock_time(double seconds) {
  const Index whole = std::llround(seconds);
  if (whole < 3600) return std::format("{}:{:02}", whole / 60, whole % 60);
  return std::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

// Drawn into a string, because the log owns the terminal's last line.
std::string draw_bar(Index done, Index total) {
  namespace option = indicators::option;
  std::ostringstream out;
  indicators::ProgressBar bar{option::BarWidth{20}, option::MaxProgress{total}, option::Stream{out}};
  bar.set_progress(done);
  return out.str().substr(0, out.view().find(']') + 1);
}

}  // namespace

std::string describe_progress(Index first, Index done, Index total, double seconds) {
  std::string count = std::format("{}/{}", done, total);
  if (done <= first || seconds <= 0) return count;
  const double rate = static_cast<double>(done - first) / seconds;
  const std::string speed =
      rate < 1 ? std::format("{:.1f} s each", 1 / rate) : std::format("{:.{}f}/s", rate, rate < 100 ? 2 : 0);
  if (done >= total) return std::format("{}, {}, took {}", count, speed, clock_time(seconds));
  return std::format("{}, {}, {} left", count, speed, clock_time(static_cast<double>(total - done) / rate));
}

void with_elapsed_time(const std::string& label, const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  const auto seconds = [started = Clock::now()] {
    return std::chrono::duration<double>(Clock::now() - started).count();
  };
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  std::future<void> done = std::async(std::launch::async, work);
  while (done.wait_for(on_terminal ? kBetweenBars : kBetweenLines) != std::future_status::ready) {
    const std::string line = std::format("{}: {} so far", label, clock_time(seconds()));
    on_terminal ? log::show_status(line) : log::info("{}", line);
  }
  if (on_terminal) log::show_status({});
  done.get();
  log::info("{}: took {}", label, clock_time(seconds()));
}

Progress::Progress(std::string label, Index total, Index done)
    : label_(std::move(label)), total_(total), first_(done), on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_ && !finished_) log::show_status({});
}

void Progress::update(Index done, std::string_view detail) {
  note_progress();
  const auto now = Clock::now();
  if (finished_ || (done < total_ && now < next_report_)) return;
  finished_ = done >= total_;
  next_report_ = now + (on_terminal_ ? kBetweenBars : kBetweenLines);

  std::string state =
      describe_progress(first_, done, total_, std::chrono::duration<double>(now - started_).count());
  if (!detail.empty()) state.append(", ").append(detail);
  if (on_terminal_)
    log::show_status(finished_ ? "" : std::format("{} {} {}", label_, draw_bar(done, total_), state));
  if (finished_ || !on_terminal_) log::info("{}: {}", label_, state);
}

}  // namespace brume
