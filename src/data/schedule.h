#pragma once

#include "data/record_loader.h"

namespace brume {

// Hosts cannot wait for their own buckets to fill, since they must all run the same one. Each step's is drawn
// from those of some records that all have seen, and a host that has too few of it cuts others to fit.
class Schedule {
 public:
  Schedule(std::vector<Extent> seen, std::uint64_t seed) : seen_(std::move(seen)), seed_(seed) {}

  [[nodiscard]] Extent at(Index step) const;

  // The scheduled bucket that suits an item best. An InputError says that it can be cut to none.
  [[nodiscard]] Extent nearest(const Item& item) const;

  // Takes up to `count` records that can be cut to `bucket` out of the pool, the likest first.
  [[nodiscard]] static std::vector<Loaded> take(std::vector<Loaded>& pool, Extent bucket, Index count);

 private:
  std::vector<Extent> seen_;
  std::uint64_t seed_;
};

}  // namespace brume
