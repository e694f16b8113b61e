#pragma once

#include <string>
#include <vector>

#include "engine/hosts.h"
#include "engine/xla/plugin.h"

namespace brume::xla {

// The other hosts of a mesh, as one engine and its plugin talk to them.
class Peers {
 public:
  explicit Peers(Hosts& hosts) : hosts_(&hosts) {}

  [[nodiscard]] const Hosts& hosts() const { return *hosts_; }

  // A line from each host, by rank. All make these calls in the same order.
  [[nodiscard]] std::vector<std::string> gather(const std::string& line);

  // Gives a client that is about to be created the hosts' store.
  void share_store(PJRT_Client_Create_Args& client) const;

 private:
  Hosts* hosts_;
  Index rounds_ = 0;
};

}  // namespace brume::xla
