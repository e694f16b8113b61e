#include "models/chunks.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/time_spent.h"
#include "engine/native/native_engine.h"
#include "graph/ops.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;

class Chunks : public ::testing::Test {
 protected:
  // Gives the sum of all frames so far.
  Chunk add_up(const Chunk& in) {
    ++traces_;
    const Tensor total =
        sum(in.frames.to(DType::F32), {1}) + (in.caches.empty() ? Operand(0.0) : in.caches[0]);
    return {total, {total}};
  }

  static Array clips(Index batch, const std::vector<float>& frames) {
    return Array::of({batch, std::ssize(frames) / batch, 1, 1, 1}, frames);
  }

  int traces_ = 0;
  std::unique_ptr<Engine> engine_ = make_native_engine();
  ChunkedNetwork network_{*engine_, "sums", 2, [this](const Chunk& in) { return add_up(in); }};
};

TEST_F(Chunks, PassCachesOnWithinEachClip) {
  EXPECT_THAT(network_(clips(2, {1, 2, 3, 4, 5, 10, 20, 30, 40, 50})).to_vector<float>(),
              ElementsAre(1, 6, 15, 10, 60, 150));
  EXPECT_THAT(network_(clips(2, {1, 1, 1, 2, 2, 2})).to_vector<float>(), ElementsAre(1, 3, 2, 6));
  EXPECT_EQ(traces_, 2);
}

TEST_F(Chunks, TakeBytesAsTheyAre) {
  EXPECT_THAT(network_(clips(1, {255, 128, 2}).to(DType::U8)).to_vector<float>(), ElementsAre(255, 385));
}

TEST_F(Chunks, HoldOneChunkAtATimeAndNothingAfterwards) {
  std::vector<Index> held;
  network_(clips(1, std::vector<float>(7, 1)),
           [&](const Array&) { held.push_back(engine_->memory().buffers); });
  ASSERT_EQ(held.size(), 4U);
  EXPECT_EQ(held[3], held[1]);
  EXPECT_EQ(engine_->memory().buffers, 0);
}

TEST_F(Chunks, StoreNoCachesForAStill) {
  network_(clips(1, {7}), [&](const Array& chunk) {
    EXPECT_THAT(chunk.to_vector<float>(), ElementsAre(7));
    EXPECT_THROW((void)engine_->read("sums/cache/0"), Error);
  });
  EXPECT_EQ(traces_, 1);
}

TEST_F(Chunks, CountOnlyTheirFirstClipOfASizeAsCompiling) {
  const auto seconds_compiling = [&] {
    const TimeSpent before = time_spent();
    network_(clips(1, {1, 2, 3}));
    return (time_spent() - before)[Activity::Compiling];
  };
  EXPECT_GT(seconds_compiling(), 0);
  EXPECT_EQ(seconds_compiling(), 0);
}

TEST_F(Chunks, RefuseFramesThatWouldBeLeftOver) { EXPECT_THROW(network_(clips(1, {1, 2, 3, 4})), Error); }

}  // namespace
}  // namespace brume::testing
