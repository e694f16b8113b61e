#include "data/order.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "base/random.h"
#include "data/augmentation.h"

namespace brume {
namespace {

TEST(SampleOrder, EachEpochHoldsEverySampleOnceInANewOrder) {
  SampleOrder order(50, Extent{{8, 8}}, 4, {.seed = 1});
  std::vector<std::vector<Index>> epochs(2);
  for (Index step = 0; step < 25; ++step)
    for (const auto& [sample, turn] : order.at(step).members) epochs[turn.epoch].push_back(sample);
  const std::vector<Index> all = Shuffling{.enabled = false}.order(50, 0);
  EXPECT_TRUE(std::ranges::is_permutation(epochs[0], all));
  EXPECT_TRUE(std::ranges::is_permutation(epochs[1], all));
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_EQ(SampleOrder(50, Extent{{8, 8}}, 4, {.seed = 1}).at(19).members, order.at(19).members);
}

TEST(SampleOrder, BucketsDropNoSample) {
  for (Index seed = 0; seed < 20; ++seed) {
    Random random(seed, "test");
    std::vector<Extent> buckets(1 + random.below(40));
    for (Extent& bucket : buckets) bucket = {{8, 8 * (1 + random.below(3))}, 1 + random.below(2)};
    const Index batch = 1 + random.below(6);
    SampleOrder order(buckets, batch, {.seed = 3});
    const Index steps = order.steps_for(std::ssize(buckets));
    std::vector<Index> seen;
    for (Index step = steps; step < 2 * steps; ++step) {
      const auto [bucket, members] = order.at(step);
      EXPECT_LE(std::ssize(members), batch);
      for (const auto& [sample, turn] : members) {
        EXPECT_EQ(buckets[sample], bucket);
        seen.push_back(sample);
      }
    }
    EXPECT_TRUE(std::ranges::is_permutation(seen, Shuffling{}.order(std::ssize(buckets), 0))) << seed;
  }
}

TEST(Buckets, KeepTheAreaAndTheShape) {
  Options options;
  options.aspect_buckets = true;
  const Buckets sdxl(options, {.frame = {1024, 1024}, .unit = 8});
  EXPECT_EQ(sdxl.nearest({3000, 3000}), (ImageSize{1024, 1024}));
  EXPECT_EQ(sdxl.nearest({4000, 6000}), (ImageSize{832, 1216}));
  EXPECT_EQ(sdxl.nearest({1920, 1080}), (ImageSize{1344, 768}));
  EXPECT_EQ(sdxl.nearest({1, 9000}), (ImageSize{512, 2048}));
  for (Index width = 10; width < 400; width += 7) {
    const auto [tall, wide] = Buckets(options, {.frame = {528, 528}, .unit = 16}).nearest({100, width});
    EXPECT_TRUE(tall % 16 == 0 && wide % 16 == 0 && tall * wide <= Index{528} * 528) << tall << " x " << wide;
  }
  const Buckets wan(options, {.frame = {480, 832}, .unit = 16});
  EXPECT_EQ(wan.nearest({1080, 1920}), (ImageSize{480, 832}));
  EXPECT_EQ(wan.nearest({1920, 1080}), (ImageSize{832, 480}));
  EXPECT_EQ(wan.nearest({720, 720}), (ImageSize{624, 624}));
  EXPECT_EQ(wan.nearest({600, 900}), (ImageSize{512, 768}));
}

TEST(Augmentation, FlipsAndDroppedCaptionsComeAtTheirRates) {
  Options options;
  options.random_flip = true;
  options.caption_dropout = 0.2;
  int flips = 0;
  int drops = 0;
  for (Index place = 0; place < 2000; ++place) {
    const Look look = Augmentation(options).draw({place / 10, place % 10});
    flips += static_cast<int>(look.flip);
    drops += static_cast<int>(look.drops_caption);
  }
  EXPECT_NEAR(flips, 1000, 80);
  EXPECT_NEAR(drops, 400, 60);
}

TEST(Augmentation, TagsMoveButTheKeptOnesStay) {
  Options options;
  options.shuffle_tags = true;
  options.keep_tags = 1;
  const std::string caption = "sks, a, b, c, d, e";
  std::set<std::string> orders;
  for (const Look& look : Augmentation(options).cover()) {
    Item item{.caption = caption};
    Augmentation(options).reword(item, look);
    EXPECT_TRUE(item.caption.starts_with("sks, ") && std::ranges::is_permutation(item.caption, caption))
        << item.caption;
    orders.insert(item.caption);
  }
  EXPECT_GE(orders.size(), 6);
}

}  // namespace
}  // namespace brume
