#include "jobs/stop_request.h"

#include <atomic>
#include <csignal>

namespace brume {
namespace {

std::atomic<int> received = 0;

void handle_with(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
}

// Unless nohup has it ignored.
void handle_hangup_with(void (*handler)(int)) {
  if (std::signal(SIGHUP, handler) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

void note(int signal) {
  received = signal;
  // A launcher may pass on a SIGTERM that this process has had already.
  std::signal(SIGINT, SIG_DFL);
}

}  // namespace

StopRequest::StopRequest() {
  received = 0;
  handle_with(note);
  handle_hangup_with(note);
}

StopRequest::~StopRequest() {
  handle_with(SIG_DFL);
  handle_hangup_with(SIG_DFL);
}

int StopRequest::signal() { return received; }

}  // namespace brume
