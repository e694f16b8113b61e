#pragma once

#include "jobs/trained_weights.h"

namespace brume {

// The model to sample from: the run's result, its newest checkpoint if that is further on, or else the
// pretrained one.
class SamplingModel {
 public:
  explicit SamplingModel(const Options& options);

  [[nodiscard]] Family& family() const { return *family_; }

  // Where the user chose no size, length or frame rate, those that the run's weights were trained at.
  [[nodiscard]] Options with_trained_size(Options options) const;

 private:
  void open_trained(TrainedWeights& trained, Options options);

  std::optional<TrainedWeights> trained_;  // if they are used
  std::unique_ptr<Family> family_;
};

}  // namespace brume
