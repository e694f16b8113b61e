#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace brume::testing {

[[nodiscard]] std::string response(int status, std::string_view headers, std::string_view body = {});
[[nodiscard]] std::string partial_response(const std::string& request,
                                           std::string_view contents);  // to a Range

// Answers HTTP requests on 127.0.0.1, one for each connection, with whatever bytes `respond` gives.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<std::string(const std::string& request)> respond);
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer();

  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] std::string requests();  // all of them since the last call

 private:
  int socket_;
  std::string url_;
  std::mutex mutex_;
  std::string requests_;
  std::jthread thread_;
};

}  // namespace brume::testing
