#include "base/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace brume {
namespace {

using Words = std::array<std::uint32_t, 4>;

std::uint32_t low(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
std::uint32_t high(std::uint64_t value) { return static_cast<std::uint32_t>(value >> 32U); }
std::uint64_t joined(const Words& words) { return (std::uint64_t{words[0]} << 32U) | words[1]; }

// In (0, 1): never zero, so its logarithm is finite.
float open_unit(std::uint32_t word) { return (static_cast<float>(word >> 9U) + 0.5F) * 0x1p-23F; }

}  // namespace

Words philox(Words counter, std::uint64_t key) {
  std::uint32_t key0 = low(key);
  std::uint32_t key1 = high(key);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * counter[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * counter[2];
    counter = {high(second) ^ counter[1] ^ key0, low(second), high(first) ^ counter[3] ^ key1, low(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return counter;
}

Random::Random(std::uint64_t seed, std::string_view purpose, Index step, Index index)
    : key_(seed), step_(low(step)), index_(low(index)) {
  for (const char letter : purpose)
    key_ = joined(philox({static_cast<unsigned char>(letter), 0, 0, 0}, key_));
}

Words Random::block(std::uint64_t number) const {
  return philox({low(number), high(number), index_, step_}, key_);
}

std::uint32_t Random::bits() { return block(next_block_++)[0]; }

double Random::uniform() { return static_cast<double>(joined(block(next_block_++)) >> 11U) * 0x1p-53; }

Index Random::below(Index count) { return static_cast<Index>(joined(block(next_block_++)) % count); }

// `transform` makes four values from the four words of a block.
template <class Transform>
Array Random::fill(const Shape& shape, const Transform& transform) {
  Array result(DType::F32, shape);
  const std::span<float> values = result.values<float>();
  const Index count = std::ssize(values);
  const Index blocks = ceil_div(count, 4);
#pragma omp parallel for if (count >= (1 << 18))
  for (Index i = 0; i < blocks; ++i) {
    const std::array<float, 4> made = transform(block(next_block_ + i));
    std::copy_n(made.begin(), std::min<Index>(4, count - (4 * i)), &values[4 * i]);
  }
  next_block_ += blocks;
  return result;
}

Array Random::uniform(const Shape& shape, float low, float high) {
  return fill(shape, [=](const Words& words) {
    std::array<float, 4> made{};
    std::ranges::transform(words, made.begin(),
                           [=](std::uint32_t word) { return low + ((high - low) * open_unit(word)); });
    return made;
  });
}

Array Random::normal(const Shape& shape) {
  return fill(shape, [](const Words& words) {  // Box-Muller
    std::array<float, 4> made{};
    for (const int i : {0, 2}) {
      const float radius = std::sqrt(-2 * std::log(open_unit(words[i])));
      const float angle = 2 * std::numbers::pi_v<float> * open_unit(words[i + 1]);
      made[i] = radius * std::cos(angle);
      made[i + 1] = radius * std::sin(angle);
    }
    return made;
  });
}

std::vector<Index> Random::permutation(Index count) {
  std::vector<Index> order(count);
  std::ranges::iota(order, 0);
  // Not std::shuffle, whose result differs between standard libraries.
  for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
  return order;
}

}  // namespace brume
