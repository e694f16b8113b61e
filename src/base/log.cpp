#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/quiet.h"

namespace brume::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("brume", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    made.flush_on(spdlog::level::info);
    return made;
  }();
  return instance;
}

std::mutex terminal;
std::string status;
bool quiet = false;
// Those from before a file is named, which then gets them too. A set-up may be made twice, so repeats are
// dropped.
std::vector<std::string> early_warnings;
constexpr std::size_t kMostEarlyWarnings = 1000;
std::function<void(std::string_view)> warnings_receiver;

// Wrapping is off meanwhile, so that a line wider than the terminal can still be erased.
void draw_status(const std::string& line) {
  std::fputs(("\r\033[K\033[?7l" + line + "\033[?7h").c_str(), stderr);
}

}  // namespace

void write(Level level, std::string_view message) {
  std::string line;
  if (level == Level::Warning) line = "warning: ";
  if (level == Level::Error) line = "error: ";
  const std::scoped_lock lock(terminal);
  if (level == Level::Warning && warnings_receiver) {
    warnings_receiver(message);
    return;
  }
  line += message;
  if (level == Level::Warning && logger().sinks().size() == 1 && early_warnings.size() < kMostEarlyWarnings) {
    if (std::ranges::contains(early_warnings, line)) return;
    early_warnings.push_back(line);
  }
  if (!status.empty()) draw_status({});
  logger().log(level == Level::Info ? spdlog::level::info : spdlog::level::warn, line);
  if (!status.empty()) draw_status(status);
}

void show_status(std::string_view line) {
  const std::scoped_lock lock(terminal);
  if (quiet) return;
  status = line;
  draw_status(status);
}

void also_to(const std::filesystem::path& file) {
  auto sink = std::make_shared<spdlog::sinks::basic_file_sink_mt>(file.string());
  sink->set_pattern("%Y-%m-%d %H:%M:%S %v");
  const std::scoped_lock lock(terminal);
  for (const std::string& line : std::exchange(early_warnings, {}))
    sink->log({"", spdlog::level::warn, line});
  logger().sinks().push_back(std::move(sink));
}

void divert_warnings(std::function<void(std::string_view)> receiver) {
  const std::scoped_lock lock(terminal);
  warnings_receiver = std::move(receiver);
}

void be_quiet() {
  const std::scoped_lock lock(terminal);
  quiet = true;
  logger().sinks().front()->set_level(spdlog::level::warn);
}

}  // namespace brume::log
