#pragma once

#include "diffusion/objective.h"
#include "jobs/batches.h"

namespace brume {

// What the model saw in one step, for dump_dir.
class StepDump {
 public:
  void add(const Batch& batch, const Array& latents, const NoisedBatch& noised, const Arrays& results);
  void write(const Path& folder, Index step) const;

 private:
  std::vector<Arrays> batches_;
  std::vector<Sample> samples_;
};

}  // namespace brume
