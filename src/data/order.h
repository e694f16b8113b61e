#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "base/shape.h"

namespace brume {

struct OrderSettings {
  std::uint64_t seed = 0;
  bool shuffle = true;
  bool center_crop = false;  // otherwise the crop is random
  bool random_flip = false;
  double caption_dropout = 0;  // a probability
};

struct Draw {
  Index sample = 0;
  double crop = 0.5;
  bool flip = false;
  bool drop_caption = false;

  bool operator==(const Draw&) const = default;
};

// Which sample comes at each position of a run, and how it is shown. Each epoch holds every sample once.
class SampleOrder {
 public:
  SampleOrder(Index dataset_size, const OrderSettings& settings);

  // A pure function of the settings and of position = step * global batch + index. Thread-safe.
  [[nodiscard]] Draw at(Index position) const;

 private:
  [[nodiscard]] Index shuffled(Index epoch, Index place) const;

  Index size_;
  OrderSettings settings_;
  mutable std::mutex mutex_;
  mutable std::map<Index, std::vector<Index>> permutations_;  // of the epochs in use
};

}  // namespace brume
