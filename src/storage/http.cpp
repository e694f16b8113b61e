#include "storage/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <memory>

namespace brume::http {
namespace {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

bool may_pass(long status) { return status == 408 || status == 429 || status >= 500; }

class Transfer {
 public:
  explicit Transfer(const Request& request) : host_(host_of(request.url)) {
    const long patience = request.patience.count();
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_FOLLOWLOCATION, request.follow_redirects ? CURLFOLLOW_ALL : 0L);
    set(CURLOPT_USERAGENT, "brume");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, patience);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, patience);
    set(CURLOPT_BUFFERSIZE, 1L << 19);
    set(CURLOPT_ERRORBUFFER, problem_.data());
    if (!request.token.empty()) {  // libcurl withholds it from other origins
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
    if (const char* file = std::getenv("SSL_CERT_FILE")) set(CURLOPT_CAINFO, file);
    if (const char* folder = std::getenv("SSL_CERT_DIR")) set(CURLOPT_CAPATH, folder);
  }

  Response head() {
    set(CURLOPT_NOBODY, 1L);
    return perform();
  }

  Response get(Index from, const Sink& sink) {
    from_ = from;
    sink_ = &sink;
    if (from > 0) set(CURLOPT_RANGE, std::format("{}-", from).c_str());
    set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
    set(CURLOPT_WRITEDATA, this);
    return perform();
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(handle_.get(), option, value);
    if (code != CURLE_OK) fail("Cannot prepare a request to {}: {}.", host_, curl_easy_strerror(code));
  }

  template <class Value = long>
  Value info(CURLINFO what) const {
    Value value{};
    curl_easy_getinfo(handle_.get(), what, &value);
    return value;
  }

  // No exception may pass through libcurl.
  static std::size_t receive(const char* bytes, std::size_t, std::size_t count, void* transfer) {
    auto& self = *static_cast<Transfer*>(transfer);
    const long status = self.info(CURLINFO_RESPONSE_CODE);
    if (status / 100 != 2) return count;
    try {
      (*self.sink_)((status == 206 ? self.from_ : 0) + self.received_, {bytes, count});
    } catch (...) {
      self.thrown_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
    self.received_ += static_cast<Index>(count);
    return count;
  }

  Response perform() {
    const CURLcode code = curl_easy_perform(handle_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    const char* why = problem_.front() != '\0' ? problem_.data() : curl_easy_strerror(code);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      fail("Cannot verify {}: {}. Behind a proxy, point SSL_CERT_FILE at its certificate.", host_, why);
    }
    if (code != CURLE_OK) throw Unavailable(std::format("the connection to {} failed ({})", host_, why));

    Response response{.status = info(CURLINFO_RESPONSE_CODE)};
    if (may_pass(response.status)) {
      throw Unavailable(std::format("{} answered with HTTP {}", host_, response.status),
                        std::chrono::seconds(info<curl_off_t>(CURLINFO_RETRY_AFTER)));
    }
    for (int hop = 0; hop <= info(CURLINFO_REDIRECT_COUNT); ++hop) {
      response.headers.erase("content-length");  // that of the redirect
      for (curl_header* header = nullptr;
           (header = curl_easy_nextheader(handle_.get(), CURLH_HEADER, hop, header)) != nullptr;) {
        std::string name = header->name;
        std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
        response.headers[name] = header->value;
      }
    }
    return response;
  }

  std::string host_;
  std::array<char, CURL_ERROR_SIZE> problem_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
  const Sink* sink_ = nullptr;
  Index from_ = 0;
  Index received_ = 0;
  std::exception_ptr thrown_;
};

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Response head(const Request& request) { return Transfer(request).head(); }

Response get(const Request& request, Index from, const Sink& sink) {
  return Transfer(request).get(from, sink);
}

std::string escape(std::string_view text) {
  if (text.empty()) return {};
  return CurlText(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free).get();
}

std::string host_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parts(curl_url(), curl_url_cleanup);
  char* host = nullptr;
  if ((!url.starts_with("http://") && !url.starts_with("https://")) ||
      curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      curl_url_get(parts.get(), CURLUPART_HOST, &host, 0) != CURLUE_OK) {
    return {};
  }
  return CurlText(host, curl_free).get();
}

}  // namespace brume::http
