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

  // Chooses where frozen weights stay, by the largest bucket, and compiles each by the fastest plan that fits
  // `room` bytes on each device, or else by the smallest. It comes before any frozen weights are loaded for
  // good.
  void compile(const std::set<Extent>& buckets, Residents residents, Index room);
  TrainStep& gradients(Extent bucket);  // compiles likewise, if the bucket is new

  [[nodiscard]] double flops(Extent bucket);  // of one pass
  [[nodiscard]] const Footprint& need() const {
    return need_;
  }  // of all that is compiled, with the residents
  [[nodiscard]] Index room() const { return room_; }
  void require_room() const;  // an InputError gives the figures and the keys to change

  [[nodiscard]] const SampleLayout& layout() const { return layout_; }
  [[nodiscard]] Index batch_size() const { return batch_; }  // of one pass of a program
  [[nodiscard]] Index own_rows() const;  // the samples of such a pass that this host supplies
  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }

 private:
  [[nodiscard]] std::unique_ptr<TrainStep> step_by(const MemoryPlan& plan);
  [[nodiscard]] Shape latents_of(Extent bucket) const;
  [[nodiscard]] Footprint estimate(const TrainStep& step, const MemoryPlan& plan, Extent bucket) const;
  [[nodiscard]] Footprint with_the_rest(const Footprint& step);

  Engine* engine_;
  Family* family_;
  const Options* options_;
  SampleLayout layout_;
  Index batch_;
  Optimizer optimizer_;
  Residents residents_;
  Index room_ = 0;
  std::vector<MemoryPlan> plans_;  // that are still open
  std::map<Extent, std::unique_ptr<TrainStep>> steps_;
  Footprint need_;
};

// From a noised batch to the "prediction", and to the encoded text if the batch has tokens in its place.
[[nodiscard]] TrainStep::Model predictor(const Family& family, bool encodes_text);

}  // namespace brume
