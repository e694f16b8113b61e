#include "jobs/stop_request.h"

#include <atomic>
#include <csignal>

namespace brume {
namespace {

std::atomic<int> received = 0;

void handle_with(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

}  // namespace

StopRequest::StopRequest() {
  received = 0;
  handle_with([](int signal) { received = signal; });
}

StopRequest::~StopRequest() { handle_with(SIG_DFL); }

int StopRequest::signal() { return received; }

}  // namespace brume
