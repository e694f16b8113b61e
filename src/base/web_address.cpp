#include "base/web_address.h"

namespace brume {

std::string without_credentials(std::string address) {
  constexpr auto kRemoved = "REMOVED";
  if (!address.contains("://")) return address;
  const std::size_t host = address.find("://") + 3;
  if (const std::size_t query = address.find('?', host); query != std::string::npos)
    address.replace(query + 1, std::string::npos, kRemoved);
  if (const std::size_t at = address.rfind('@', address.find('/', host));
      at != std::string::npos && at >= host)
    address.replace(host, at - host, kRemoved);
  return address;
}

}  // namespace brume
