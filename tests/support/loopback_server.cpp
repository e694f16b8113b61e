#include "support/loopback_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"

namespace brume::testing {

std::string response(int status, std::string_view headers, std::string_view body) {
  return std::format("HTTP/1.1 {} X\r\n{}Connection: close\r\nContent-Length: {}\r\n\r\n{}", status, headers,
                     body.size(), body);
}

std::string partial_response(const std::string& request, std::string_view contents) {
  const std::string range = request.substr(request.find("Range: bytes=") + 13);
  const std::size_t first = std::stoul(range);
  const std::size_t last = std::stoul(range.substr(range.find('-') + 1));
  return response(206, std::format("Content-Range: bytes {}-{}/{}\r\n", first, last, contents.size()),
                  contents.substr(first, last + 1 - first));
}

LoopbackServer::LoopbackServer(std::function<std::string(const std::string&)> respond)
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 ||
      getsockname(socket_, generic, &size) != 0)
    fail("Cannot listen on the loopback address.");
  url_ = std::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::jthread([this, respond = std::move(respond)] {
    for (int connection = 0; (connection = accept(socket_, nullptr, nullptr)) >= 0; close(connection)) {
      std::string request;
      for (char byte = 0; !request.ends_with("\r\n\r\n") && read(connection, &byte, 1) == 1;) request += byte;
      const std::size_t length = request.find("\nContent-Length: ");
      std::string body(length == std::string::npos ? 0 : std::stoul(request.substr(length + 17)), '\0');
      if (!body.empty()) recv(connection, body.data(), body.size(), MSG_WAITALL);
      const std::scoped_lock lock(mutex_);
      requests_ += request;
      const std::string answer = respond(request + body);
      send(connection, answer.data(), answer.size(), MSG_NOSIGNAL);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::string LoopbackServer::requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

}  // namespace brume::testing
