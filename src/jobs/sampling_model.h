#pragma once

#include "families/family.h"
#include "jobs/checkpoint.h"

namespace brume {

// The model to sample from: the run's result, its newest checkpoint if that is further on, or else the
// pretrained one.
class SamplingModel {
 public:
  explicit SamplingModel(const Options& options);

  [[nodiscard]] const Family& family() const { return *family_; }
  void load(Engine& engine, bool with_decoder) const;

 private:
  std::optional<Checkpoint> checkpoint_;
  std::unique_ptr<Family> family_;
};

}  // namespace brume
