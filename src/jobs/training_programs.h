#pragma once

#include <set>

#include "diffusion/train_step.h"
#include "jobs/sample_layout.h"

namespace brume {

// The programs of a training step, as the options make them. They are compiled without weights or data.
class TrainingPrograms {
 public:
  // An InputError refuses a mesh that does not fit the batch or the model. Nothing is compiled yet.
  TrainingPrograms(Engine& engine, const Family& family, const Options& options);

  // Compiles the larger first, so that a lack of memory shows at once. Gives what they need together, at
  // most.
  Footprint compile(const std::set<Extent>& buckets, bool with_encoders);

  [[nodiscard]] const SampleLayout& layout() const { return layout_; }
  [[nodiscard]] Index batch_size() const { return batch_; }  // of one pass
  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }
  [[nodiscard]] TrainStep& gradients() { return gradients_; }

 private:
  Engine* engine_;
  const Family* family_;
  SampleLayout layout_;
  Index batch_;
  Optimizer optimizer_;
  TrainStep gradients_;
};

// From a noised batch to the "prediction", and to the encoded text if the batch has tokens in its place.
[[nodiscard]] TrainStep::Model predictor(const Family& family, bool encodes_text);

// Throws an InputError, with the figures and the keys to change, if the engine's devices are too small.
void require_room(const Engine& engine, const Footprint& training);

}  // namespace brume
