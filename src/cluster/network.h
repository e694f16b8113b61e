#pragma once

#include <functional>
#include <memory>

#include "cluster/message.h"

namespace brume::cluster {

// TCP connections that carry messages, and the thread that serves them.
class Network {
 public:
  using Link = Index;

  // These are called on that thread. If received() throws, the link is closed.
  struct Handlers {
    std::function<void(Link)> accepted;
    std::function<void(Link, Message)> received;
    std::function<void(Link, const std::string& why)> lost;  // but not through close()
    std::function<void()> tick;                              // ten times a second, and at the start
  };

  Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  // Before start(). Listens on `address` if that is loopback, and otherwise on every interface. Returns the
  // port, which the system chooses in place of 0. A std::system_error says why it cannot.
  [[nodiscard]] int listen(const std::string& address, int port);
  void start(Handlers handlers);
  void post(std::function<void()> work);  // from any thread

  // The rest is for the handlers and for posted work.
  void stop_listening();
  [[nodiscard]] Link connect(const std::string& address, int port);
  void trust(Link link);  // until then its frames must be small
  void send(Link link, Frame frame);
  void close(Link link);

  // Seconds since start(). They do not pass while the process is suspended, so that a job survives Ctrl-Z.
  [[nodiscard]] double now() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

[[nodiscard]] bool is_loopback(const std::string& address);  // by its text: names are not looked up

}  // namespace brume::cluster
