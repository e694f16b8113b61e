#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/shape.h"

namespace brume::http {

// A failure that may pass: no connection, a broken one, or a server that is busy.
class Unavailable : public Error {
 public:
  explicit Unavailable(const std::string& what, std::chrono::seconds wait = {})
      : Error(what), retry_after(wait) {}

  std::chrono::seconds retry_after;  // the pause that the server asked for
};

struct Request {
  std::string url;
  std::string token;                  // goes only to the scheme, host and port of `url`
  std::chrono::seconds patience{10};  // with a server that sends nothing
  bool follow_redirects = true;
};

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name; the last value in a chain of redirects

  [[nodiscard]] bool ok() const { return status / 100 == 2; }
  [[nodiscard]] bool is_redirect() const { return status / 100 == 3; }
  [[nodiscard]] std::string header(const std::string& name) const;  // empty if it is absent
};

// Takes a piece of a successful response, and its position in the whole resource.
using Sink = std::function<void(Index position, std::string_view bytes)>;

// These throw Unavailable, or else return the server's answer, which may be a refusal.
[[nodiscard]] Response head(const Request& request);
[[nodiscard]] Response get(const Request& request, Index from,
                           const Sink& sink);  // servers may ignore `from`

[[nodiscard]] std::string escape(std::string_view text);    // as one segment of a URL's path
[[nodiscard]] std::string host_of(const std::string& url);  // empty unless it is an HTTP or HTTPS URL

}  // namespace brume::http
