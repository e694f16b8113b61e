#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/array.h"

namespace brume {

// Philox 4x32-10: four random words for each counter and key.
[[nodiscard]] std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key);

// A stream of random numbers that is a pure function of its coordinates, so that resuming, accumulating and
// the number of workers cannot change a draw, and there is no generator state to save.
class Random {
 public:
  // `purpose` keeps unrelated draws apart ("noise", "flip"); `index` is a position in the global batch.
  Random(std::uint64_t seed, std::string_view purpose, Index step = 0, Index index = 0);

  std::uint32_t bits();
  double uniform();          // in [0, 1)
  Index below(Index count);  // uniform in [0, count)

  // Float32 arrays.
  Array uniform(const Shape& shape, float low, float high);
  Array normal(const Shape& shape);

  std::vector<Index> permutation(Index count);

 private:
  [[nodiscard]] std::array<std::uint32_t, 4> block(std::uint64_t number) const;
  template <class Transform>
  Array fill(const Shape& shape, const Transform& transform);

  std::uint64_t key_;
  std::uint32_t step_;
  std::uint32_t index_;
  std::uint64_t next_block_ = 0;
};

}  // namespace brume
