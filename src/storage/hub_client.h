#pragma once

#include <functional>
#include <set>
#include <string>

#include "storage/blob.h"
#include "storage/http.h"
#include "storage/hub_settings.h"

namespace brume {

// The files of a repository at one moment.
struct Commit {
  std::string hash;
  std::set<std::string> files;
};

// Asks the Hub about one repository. Refusals become InputErrors that say what to do, and every name that
// comes back is safe to use in a path.
class HubClient {
 public:
  HubClient(std::string repository, HubSettings settings);

  [[nodiscard]] Commit resolve(const std::string& revision, bool retry) const;
  [[nodiscard]] Blob blob_of(const std::string& commit, const std::string& file) const;

  // Gives `sink` the bytes from position `from` onwards. Some may come twice.
  void download(const std::string& commit, const std::string& file, const Blob& blob, Index from,
                const http::Sink& sink) const;

 private:
  [[nodiscard]] std::string url_of(const std::string& commit, const std::string& file) const;
  [[noreturn]] void refused(const http::Response& response, const std::string& subject) const;
  void persist(int attempts, const std::function<void()>& action, const Index& achieved = 0) const;

  std::string repository_;
  HubSettings settings_;
};

}  // namespace brume
