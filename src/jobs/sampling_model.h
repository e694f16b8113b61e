#pragma once

#include "jobs/trained_weights.h"

namespace brume {

// The model to sample from: the run's result, its newest checkpoint if that is further on, or else the
// pretrained one.
class SamplingModel {
 public:
  explicit SamplingModel(const Options& options);

  [[nodiscard]] Family& family() const { return *family_; }

 private:
  void open_trained(TrainedWeights& trained, Options options);

  std::optional<TrainedWeights> trained_;
  std::unique_ptr<Family> family_;
};

}  // namespace brume
