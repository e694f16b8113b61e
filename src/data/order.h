#pragma once

#include <cstdint>

#include "data/buckets.h"

namespace brume {

// When a sample comes. Every random choice about how it is shown follows from this and the seed.
struct Turn {
  Index epoch = 0;
  Index place = 0;

  auto operator<=>(const Turn&) const = default;
};

struct Shuffling {
  std::uint64_t seed = 0;
  bool enabled = true;

  // An order of so many things. `part` tells apart several in one epoch.
  [[nodiscard]] std::vector<Index> order(Index count, Index epoch, Index part = 0) const;
};

// Which samples each step trains on: a pure function of the step. Each epoch holds every sample once.
class SampleOrder {
 public:
  struct Slot {
    Index sample = 0;
    Turn turn;

    bool operator==(const Slot&) const = default;
  };
  using Batch = Grouper<Slot>::Group;

  // All in one bucket. Every batch is full, so one may straddle two epochs.
  SampleOrder(Index size, Extent bucket, Index batch, Shuffling shuffling);
  // With a bucket for each sample. An epoch ends with a short batch of what is left in each.
  SampleOrder(std::vector<Extent> buckets, Index batch, Shuffling shuffling);

  [[nodiscard]] Batch at(Index step);
  [[nodiscard]] Index steps_for(Index samples) const;

 private:
  void enter(Index epoch);

  Index size_;
  Index batch_;
  Shuffling shuffling_;
  std::vector<Extent> buckets_;  // of each sample, or the only one
  Index steps_in_epoch_ = 0;     // 0 if batches straddle epochs

  Index epoch_ = -1;  // that the next two are of
  std::vector<Index> samples_;
  std::vector<Batch> batches_;
};

}  // namespace brume
