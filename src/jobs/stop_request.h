#pragma once

#include "base/error.h"

namespace brume {

// A signal ended the job, after it had saved.
class StoppedError : public Error {
 public:
  StoppedError(int signal, const std::string& message) : Error(message), signal_(signal) {}
  [[nodiscard]] int exit_status() const override { return 128 + signal_; }

 private:
  int signal_;
};

// While one lives, SIGINT, SIGTERM or SIGHUP is only noted. After that, SIGINT ends the program.
class StopRequest {
 public:
  StopRequest();
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest();

  [[nodiscard]] static int signal();  // 0 until there is one
};

}  // namespace brume
