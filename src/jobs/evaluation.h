#pragma once

#include "data/source.h"
#include "jobs/sample_encoder.h"
#include "monitor/likeness.h"
#include "monitor/metrics.h"
#include "storage/local_copies.h"

namespace brume {

// The loss on held-out samples, at fixed timesteps and with fixed noise, so that only the weights change it.
// All that it is given must outlive it.
class Evaluation {
 public:
  // An InputError names what is wrong with eval_data_dir. `rows` are the samples in a pass.
  Evaluation(Engine& engine, const Family& family, const Objective& objective, const Options& options,
             Index rows);

  [[nodiscard]] Source& source() { return source_; }
  [[nodiscard]] const Options& options() const { return options_; }  // with which it is read

  // Reads and encodes the samples, once. They wait on disk: a set of clips takes gigabytes.
  void prepare(SampleEncoder& encoder);

  // The held-out sample that this prepared one is a copy of, unless it has been named before.
  [[nodiscard]] std::optional<std::string> original_of(const Item& item) {
    return pictures_.take_match(item.tensors.at("mean"));
  }

  // With the weights that are in the engine: the loss at each timestep, and kEvaluationLoss, which is their
  // mean.
  [[nodiscard]] Scalars run();

 private:
  struct Trial {
    Index sample;
    Index timestep;
  };

  void keep(Item item, std::optional<Index> timestep);
  void encode(std::vector<Item> pictures, SampleEncoder& encoder, const Preparation& preparation);
  void check_timestep(Index timestep) const;  // an InputError if the schedule lacks it
  void plan();
  [[nodiscard]] std::vector<double> losses(Extent bucket, std::span<const Trial> trials);

  const Family* family_;
  const Objective* objective_;
  Options options_;
  Index rows_;
  SampleLayout layout_;
  Source source_;
  Compiled predict_;
  std::optional<ScratchFolder> scratch_;
  std::optional<Cache> samples_;  // by their numbers

  struct Kept {
    Extent bucket;
    std::optional<Index> timestep;
  };
  std::vector<Kept> kept_;
  KnownPictures pictures_;
  std::map<Extent, std::vector<Trial>> trials_;
};

}  // namespace brume
