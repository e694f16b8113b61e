#pragma once

#include <fstream>
#include <map>
#include <string>

#include "base/files.h"

namespace brume {

using Scalars = std::map<std::string, double>;

// In a run's folder.
inline constexpr auto kMetricsFile = "metrics.jsonl";
inline constexpr auto kEventsFile = "tensorboard/events.out.tfevents.0.brume";

// Those two files, each with an entry for each step.
class MetricsFiles {
 public:
  // Drops the entries from `first_step` on, which a killed run wrote after its last checkpoint.
  MetricsFiles(Path folder, Index first_step);

  void add(Index step, const Scalars& scalars);  // in JSON, a value that is not finite is null

 private:
  void append(std::ofstream& out, const char* name, std::string_view entry) const;

  Path folder_;
  std::ofstream lines_;
  std::ofstream events_;
};

}  // namespace brume
