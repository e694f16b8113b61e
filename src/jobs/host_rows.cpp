#include "jobs/host_rows.h"

#include <ranges>

namespace brume {

std::vector<std::string> gather_parts(Cluster& cluster, const HostShare& share, const std::string& mine) {
  const std::vector<std::string> indices = cluster.gather(std::to_string(share.index));
  std::vector<std::string> values = cluster.gather(mine);
  std::vector<std::string> parts(share.count);
  for (auto [index, value] : std::views::zip(indices, values)) parts.at(std::stoll(index)) = std::move(value);
  return parts;
}

Array gather_rows(Cluster& cluster, const HostShare& share, const Array& mine) {
  const std::span<const std::byte> bytes = mine.bytes();
  std::vector<Array> parts;
  for (const std::string& part :
       gather_parts(cluster, share, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}))
    parts.push_back(Array::copy_of(mine.type(), std::as_bytes(std::span(part))));
  return concatenate(parts);
}

}  // namespace brume
