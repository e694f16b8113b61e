#pragma once

#include "diffusion/train_step.h"
#include "families/family.h"

namespace brume {

// The programs of a training step, as the options make them. They are compiled without weights or data.
class TrainingPrograms {
 public:
  // An InputError refuses a mesh that does not fit the batch or the model. Nothing is compiled yet.
  TrainingPrograms(Engine& engine, const Family& family, const Options& options);

  // Compiles the larger first, so that a lack of memory shows at once. Gives what they need together.
  Footprint compile();

  [[nodiscard]] Index batch_size() const { return latents_[0]; }  // of one pass
  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }
  [[nodiscard]] TrainStep& gradients() { return gradients_; }

 private:
  Engine* engine_;
  Shape latents_;
  TensorTypes conditioning_;
  Footprint encoders_;  // if they stay beside the programs
  Optimizer optimizer_;
  TrainStep gradients_;
};

// Throws an InputError, with the figures and the keys to change, if the engine's devices are too small.
void require_room(const Engine& engine, const Footprint& training);

}  // namespace brume
