#pragma once

#include <fstream>
#include <map>
#include <string>

#include "base/files.h"

namespace brume {

using Scalars = std::map<std::string, double>;

// metrics.jsonl: a line for each step.
class MetricsFile {
 public:
  // Drops the lines from `first_step` on, which a killed run wrote after its last checkpoint.
  MetricsFile(Path file, Index first_step);

  void add(Index step, const Scalars& scalars);  // a value that is not finite is null

 private:
  Path path_;
  std::ofstream out_;
};

}  // namespace brume
