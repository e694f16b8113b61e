#pragma once

#include <fstream>
#include <map>
#include <string>

#include "base/files.h"

namespace brume {

// metrics.jsonl: a line for each step.
class MetricsFile {
 public:
  // Drops the lines from `first_step` on, which a killed run wrote after its last checkpoint.
  MetricsFile(Path file, Index first_step);

  void add(Index step, const std::map<std::string, double>& scalars);  // a value that is not finite is null

 private:
  Path path_;
  std::ofstream out_;
};

}  // namespace brume
