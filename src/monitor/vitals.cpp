#include "monitor/vitals.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <sstream>

namespace brume {
namespace {

// From a file whose lines each have a name and a number.
Index number_named(const char* file, std::string_view name) {
  std::ifstream in(file);
  for (std::string word; in >> word;)
    if (Index number = 0; word == name && in >> number) return number;
  return 0;
}

// When the process started, or 0 if it has ended.
Index start_ticks(Index process) {
  constexpr int kFieldsFromStateToStart = 19;
  std::string line;
  std::getline(std::ifstream(std::format("/proc/{}/stat", process)), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));  // after the program's name
  std::string field;
  if (fields >> field; field == "Z") return 0;
  for (int i = 1; i < kFieldsFromStateToStart; ++i) fields >> field;
  Index ticks = 0;
  fields >> ticks;
  return ticks;
}

}  // namespace

double time_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

double core_wait_seconds() {
  double running = 0;  // nanoseconds
  double waiting = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> waiting;
  return waiting / 1e9;
}

ProcessMemory process_memory() {
  Index mapped = 0;
  Index resident = 0;
  Index of_files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  const Index page = sysconf(_SC_PAGESIZE);
  return {resident * page, (resident - of_files) * page};
}

Index machine_memory_left() { return number_named("/proc/meminfo", "MemAvailable:") * 1024; }
Index memory_kills() { return number_named("/proc/vmstat", "oom_kill"); }

Attempt::Identity own_identity() {
  utsname system{};
  uname(&system);
  Attempt::Identity identity{
      .machine = system.nodename, .process = getpid(), .start_ticks = start_ticks(getpid())};
  std::ifstream("/proc/sys/kernel/random/boot_id") >> identity.boot;
  return identity;
}

bool shares_kernel(const Attempt::Identity& process) { return process.boot == own_identity().boot; }

// A container of another name has process numbers of its own.
std::optional<bool> is_alive(const Attempt::Identity& process) {
  if (!shares_kernel(process) || process.machine != own_identity().machine) return std::nullopt;
  return start_ticks(process.process) == process.start_ticks;
}

}  // namespace brume
