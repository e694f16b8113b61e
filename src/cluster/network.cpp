#include "cluster/network.h"

#include <asio/connect.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/ip/v6_only.hpp>
#include <asio/post.hpp>
#include <asio/read.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <chrono>
#include <deque>
#include <map>
#include <thread>

namespace brume::cluster {
namespace {

using asio::ip::tcp;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTick{100};
constexpr double kLongestTick = 0.5;  // seconds; a longer gap is taken for a suspension
constexpr std::size_t kLargestStrangersFrame = 1024;

struct Connection {
  Network::Link link;
  tcp::socket socket;
  std::size_t limit = kLargestStrangersFrame;
  Header header;
  std::string rest;
  std::deque<Frame> outbox;
};

using Shared = std::shared_ptr<Connection>;

asio::ip::address literal_address(const std::string& text) {
  std::error_code not_one;
  return asio::ip::make_address(text == "localhost" ? "127.0.0.1" : text, not_one);
}

}  // namespace

bool is_loopback(const std::string& address) { return literal_address(address).is_loopback(); }

class Network::Loop {
  friend Network;

 public:
  ~Loop() { context_.stop(); }

 private:
  void tick() {
    const Clock::time_point time = Clock::now();
    now_ += std::min(std::chrono::duration<double>(time - last_tick_).count(), kLongestTick);
    last_tick_ = time;
    if (acceptor_.is_open() && !is_accepting_) accept();
    handlers_.tick();
    timer_.expires_after(kTick);
    timer_.async_wait([this](std::error_code) { tick(); });
  }

  void accept() {
    is_accepting_ = true;
    acceptor_.async_accept([this](std::error_code problem, tcp::socket socket) {
      is_accepting_ = false;
      if (problem || !acceptor_.is_open()) return;  // the next tick tries again
      const Shared connection = add(std::move(socket));
      begin(connection);
      handlers_.accepted(connection->link);
      accept();
    });
  }

  Shared add(tcp::socket socket) {
    ++last_link_;
    return connections_[last_link_] = std::make_shared<Connection>(last_link_, std::move(socket));
  }

  // A completion handler, which goes on with `next` if all is well and the link is still wanted.
  template <class Next>
  auto then(const Shared& connection, const Next& next) {
    return [this, connection, next](std::error_code problem, const auto& result) -> void {
      if (!connections_.contains(connection->link)) return;
      if (problem) {
        lose(connection->link, problem == asio::error::eof ? "the connection was closed" : problem.message());
      } else {
        next(result);
      }
    };
  }

  Link connect(const std::string& address, int port) {
    const Shared connection = add(tcp::socket(context_));
    const auto resolved = [this, connection](const tcp::resolver::results_type& endpoints) {
      asio::async_connect(connection->socket, endpoints,
                          then(connection, [this, connection](const tcp::endpoint&) { begin(connection); }));
    };
    resolver_.async_resolve(address, std::to_string(port), tcp::resolver::numeric_service,
                            then(connection, resolved));
    return connection->link;
  }

  void begin(const Shared& connection) {
    std::error_code ignored;  // a broken socket shows when it is read
    std::ignore = connection->socket.set_option(tcp::no_delay(true), ignored);
    read_header(connection);
  }

  void read_header(const Shared& connection) {
    asio::async_read(connection->socket, asio::buffer(&connection->header, sizeof(Header)),
                     then(connection, [this, connection](std::size_t) { read_rest(connection); }));
  }

  void read_rest(const Shared& connection) {
    if (connection->header.magic != Header::kMagic || connection->header.size > connection->limit) {
      lose(connection->link, "it is another program, or another version of this one");
      return;
    }
    connection->rest.resize(connection->header.size);
    asio::async_read(connection->socket, asio::buffer(connection->rest),
                     then(connection, [this, connection](std::size_t) { deliver(connection); }));
  }

  void deliver(const Shared& connection) {
    try {
      handlers_.received(connection->link,
                         parse_frame(connection->header, std::exchange(connection->rest, {})).value());
    } catch (const std::exception& problem) {
      lose(connection->link, std::string("its message could not be handled: ") + problem.what());
    }
    if (connections_.contains(connection->link)) read_header(connection);
  }

  // A failure is left to the reader, which may first find the peer's last words.
  void write(const Shared& connection) {
    asio::async_write(connection->socket, asio::buffer(*connection->outbox.front()),
                      [this, connection](std::error_code, std::size_t) {
                        connection->outbox.pop_front();
                        if (!connection->outbox.empty()) write(connection);
                      });
  }

  bool close(Link link) {
    const auto entry = connections_.extract(link);
    std::error_code ignored;
    if (entry) std::ignore = entry.mapped()->socket.close(ignored);
    return !entry.empty();
  }

  void lose(Link link, const std::string& why) {
    if (close(link)) handlers_.lost(link, why);
  }

  asio::io_context context_;
  tcp::acceptor acceptor_{context_};
  tcp::resolver resolver_{context_};
  asio::steady_timer timer_{context_};
  Handlers handlers_;
  std::map<Link, Shared> connections_;
  Link last_link_ = 0;
  bool is_accepting_ = false;
  Clock::time_point last_tick_ = Clock::now();
  double now_ = 0;
  std::jthread thread_;  // last, since it uses the rest
};

Network::Network() : loop_(std::make_unique<Loop>()) {}
Network::~Network() = default;

int Network::listen(const std::string& address, int port) {
  tcp::acceptor acceptor(loop_->context_);
  tcp::endpoint endpoint(literal_address(address), static_cast<asio::ip::port_type>(port));
  if (!is_loopback(address)) {
    std::error_code no_ipv6;
    std::ignore = acceptor.open(tcp::v6(), no_ipv6);
    if (!no_ipv6) acceptor.set_option(asio::ip::v6_only(false));
    endpoint = {no_ipv6 ? tcp::v4() : tcp::v6(), endpoint.port()};
  }
  if (!acceptor.is_open()) acceptor.open(endpoint.protocol());
  acceptor.set_option(tcp::acceptor::reuse_address(true));  // the last job's connections may linger
  acceptor.bind(endpoint);
  acceptor.listen();
  loop_->acceptor_ = std::move(acceptor);
  return loop_->acceptor_.local_endpoint().port();
}

void Network::start(Handlers handlers) {
  loop_->handlers_ = std::move(handlers);
  loop_->thread_ = std::jthread([loop = loop_.get()] {
    loop->tick();
    loop->context_.run();
  });
}

void Network::post(std::function<void()> work) { asio::post(loop_->context_, std::move(work)); }
void Network::stop_listening() { loop_->acceptor_.close(); }
Network::Link Network::connect(const std::string& address, int port) { return loop_->connect(address, port); }
void Network::trust(Link link) { loop_->connections_.at(link)->limit = kLargestFrame; }
void Network::close(Link link) { loop_->close(link); }
double Network::now() const { return loop_->now_; }

void Network::send(Link link, Frame frame) {
  const auto found = loop_->connections_.find(link);
  if (found == loop_->connections_.end()) return;
  found->second->outbox.push_back(std::move(frame));
  if (found->second->outbox.size() == 1) loop_->write(found->second);
}

}  // namespace brume::cluster
