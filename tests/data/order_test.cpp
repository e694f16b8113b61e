#include "data/order.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace brume {
namespace {

TEST(SampleOrder, EachEpochHoldsEverySampleOnceInANewOrder) {
  const SampleOrder order(50, {.seed = 1});
  std::vector<std::vector<Index>> epochs(2);
  for (Index position = 0; position < 100; ++position)
    epochs[position / 50].push_back(order.at(position).sample);
  std::vector<Index> all(50);
  std::ranges::iota(all, 0);
  EXPECT_TRUE(std::ranges::is_permutation(epochs[0], all));
  EXPECT_TRUE(std::ranges::is_permutation(epochs[1], all));
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_EQ(SampleOrder(50, {.seed = 1}).at(77), order.at(77));
}

TEST(SampleOrder, FlipsAndDroppedCaptionsComeAtTheirRates) {
  const SampleOrder order(10, {.random_flip = true, .caption_dropout = 0.2});
  int flips = 0;
  int drops = 0;
  for (Index position = 0; position < 2000; ++position) {
    flips += static_cast<int>(order.at(position).flip);
    drops += static_cast<int>(order.at(position).drop_caption);
  }
  EXPECT_NEAR(flips, 1000, 80);
  EXPECT_NEAR(drops, 400, 60);
}

}  // namespace
}  // namespace brume
