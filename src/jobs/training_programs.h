#pragma once

#include <set>

#include "diffusion/train_step.h"
#include "jobs/memory_plan.h"
#include "jobs/sample_layout.h"

namespace brume {

// What stays on the devices beside the models that take part in a step.
struct Residents {
  bool encoders = false;
  bool decoder = false;
};

// The programs of a training step, as the options make them. They are compiled without weights or data.
class TrainingPrograms {
 public:
  // An InputError refuses a mesh that does not fit the batch or the model. Nothing is compiled yet.
  TrainingPrograms(Engine& engine, Family& family, const Options& options);

  // Compiles by the fastest plan that fits `room` bytes on each device, or else by the smallest, and says
  // which. Gives what the programs need together. It comes before any frozen weights are loaded for good.
  Footprint compile(const std::set<Extent>& buckets, Residents residents, Index room);

  [[nodiscard]] const SampleLayout& layout() const { return layout_; }
  [[nodiscard]] Index batch_size() const { return batch_; }  // of one pass of a program
  [[nodiscard]] Index own_rows() const;  // the samples of such a pass that this host supplies
  [[nodiscard]] const MemoryPlan& plan() const { return plan_; }
  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }
  [[nodiscard]] TrainStep& gradients() { return *gradients_; }

 private:
  void adopt(const MemoryPlan& plan);
  [[nodiscard]] Shape latents_of(Extent bucket) const;
  [[nodiscard]] Footprint estimate(Extent bucket) const;

  Engine* engine_;
  Family* family_;
  const Options* options_;
  SampleLayout layout_;
  Index batch_;
  Optimizer optimizer_;
  MemoryPlan plan_;
  std::unique_ptr<TrainStep> gradients_;
};

// From a noised batch to the "prediction", and to the encoded text if the batch has tokens in its place.
[[nodiscard]] TrainStep::Model predictor(const Family& family, bool encodes_text);

// Throws an InputError, with the figures and the keys to change, if `room` is too small.
void require_room(const Footprint& training, Index room, const Options& options);

}  // namespace brume
