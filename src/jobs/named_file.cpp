#include "jobs/named_file.h"

#include "storage/http.h"
#include "storage/retry.h"
#include "storage/storage.h"

namespace brume {

std::string NamedFile::name() const {
  return http::host_of(address).empty() ? address : "The file at " + key;
}

std::string NamedFile::read(const Options& options, Index most_bytes) const {
  const std::string host = http::host_of(address);
  if (host.empty()) return Storage(options.hub_token()).read(expand_tilde(address), most_bytes);
  http::Retry retry = http::Retry::from_environment();
  retry.attempts = 3;  // someone is waiting, and the address may just be mistyped
  http::Response response;
  retry.run(key, [&] { response = http::send({.url = address}); });
  if (!response.ok())
    fail<InputError>("Cannot fetch {}: {} answered with status {}.", key, host, response.status);
  return response.body;
}

}  // namespace brume
