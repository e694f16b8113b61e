#pragma once

#include "families/family.h"
#include "jobs/provenance.h"
#include "jobs/run_folder.h"

namespace brume {

// What a run has learnt, from its result or from one of its checkpoints.
class TrainedWeights {
 public:
  // Where a run's weights are furthest on: its model folder or its newest checkpoint. Nothing if it has
  // neither. The run must not be MaxDiffusion's.
  [[nodiscard]] static std::optional<Path> newest_in(const RunFolder& run);

  // `folder` is such a place. An InputError names a damaged one. The token is for the pretrained model.
  explicit TrainedWeights(const Path& folder, const std::optional<std::string>& token = {});

  [[nodiscard]] const Provenance& provenance() const { return provenance_; }

  // The trained model, or the one that the LoRA was trained on. It must not outlive this object.
  [[nodiscard]] StoredModel model();
  [[nodiscard]] std::optional<StoredTensors> lora() const;  // if the run trained one

 private:
  Path folder_;
  Storage storage_;
  Provenance provenance_;
  Options options_;
  std::unique_ptr<Family> family_;  // which knows the layout of a checkpoint
};

}  // namespace brume
