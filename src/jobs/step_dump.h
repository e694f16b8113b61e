#pragma once

#include "cluster/cluster.h"
#include "diffusion/objective.h"
#include "jobs/batches.h"

namespace brume {

// What the model saw in one step, for dump_dir. Every host makes these calls, and the first writes the files.
class StepDump {
 public:
  StepDump(Cluster& cluster, const HostShare& share) : cluster_(&cluster), share_(share) {}

  void add(const Batch& batch, const Arrays& encoder_inputs, const NoisedBatch& noised,
           const Arrays& results);
  void write(const Storage& storage, const Path& folder, Index step) const;

 private:
  Cluster* cluster_;
  HostShare share_;
  std::vector<Arrays> batches_;
  std::vector<std::pair<std::string, std::string>> samples_;  // sources and captions
};

}  // namespace brume
