#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/phase.h"
#include "base/shape.h"

namespace brume::cluster {

struct Limits {  // in seconds
  double join;
  double silence;
  double stall;
};

// How a host's job came out, or the whole one.
struct Ending {
  int status = 0;
  std::string message;

  // A stop by a signal and divergence come about on all hosts together, which must be left to save.
  [[nodiscard]] bool is_failure() const { return status != 0 && status != 3 && status <= 128; }
};

[[nodiscard]] std::string name_hosts(const std::vector<Index>& ranks);  // "Host 2", "Hosts 1, 3"
[[nodiscard]] Ending host_is_lost(Index rank, const std::string& phase, const std::string& why);
[[nodiscard]] std::string silent_for(double seconds);  // such a `why`

// Judges from what the hosts report when the job is over, and why. Times are in seconds.
class Watch {
 public:
  Watch(Index count, const Limits& limits, double now);

  void beat(Index rank, Phase phase, bool waits, double now);  // `waits` for other hosts, that is
  void open_gather() { is_gathering_ = true; }
  void close_gather(double now);
  void done(Index rank, const Ending& ending, double now);
  void lose(Index rank, const std::string& why);

  [[nodiscard]] std::optional<Ending> verdict(double now) const;

 private:
  struct Host {
    Phase phase{.name = "starting"};
    bool waits = false;
    bool is_done = false;
  };

  [[nodiscard]] std::string describe_unfinished() const;

  Limits limits_;
  std::vector<Host> hosts_;
  double progressed_;
  bool is_gathering_ = false;
  Ending worst_;  // of those that are done
  double failed_ = 0;
  std::optional<Ending> loss_;
};

}  // namespace brume::cluster
