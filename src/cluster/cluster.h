#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "config/options.h"
#include "engine/hosts.h"

namespace brume {

// The processes of one job, which may be just this one. If another dies, fails or is stuck, this process says
// which and in what phase, and exits: it may be waiting where no exception can reach.
class Cluster : public Hosts {
 public:
  [[nodiscard]] bool leads() const { return rank() == 0; }  // it writes what the run has only one of

  // For the main thread. All hosts make these calls in the same order.
  [[nodiscard]] virtual std::vector<std::string> gather(const std::string& mine) = 0;  // by rank
  virtual void broadcast(std::span<std::byte> bytes) = 0;                              // the first host's
  void barrier() { std::ignore = gather({}); }

  // An InputError names a host whose value differs from the first one's: "Host 2 has another <what>".
  void require_same(std::string_view what, const std::string& mine);
};

// Finds the other hosts from the environment, checks that they have the same version and options, and runs
// the job. If it throws, they end with its message and exit status. `sums` says that they will call
// start_sum(), which takes MPI. A host that is alone opens no socket.
void run_in_cluster(const Options& options, bool sums, const std::function<void(Cluster&)>& job);

}  // namespace brume
