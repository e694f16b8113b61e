#include "cluster/watch.h"

#include <gmock/gmock.h>

namespace brume::testing {
namespace {

using ::testing::HasSubstr;

class Watching : public ::testing::Test {
 protected:
  cluster::Watch watch_{3, {.join = 600, .silence = 60, .stall = 100}, 0};
};

TEST_F(Watching, OneSlowHostKeepsTheJobAliveUntilItSticks) {
  watch_.beat(0, {"step 7", 1}, /*waits=*/true, 0);
  watch_.beat(2, {"step 7", 1}, /*waits=*/true, 0);
  for (std::uint64_t beat = 1; beat <= 10; ++beat) {
    const double now = 90.0 * static_cast<double>(beat);
    EXPECT_FALSE(watch_.verdict(now));
    watch_.beat(1, {"reading", beat}, /*waits=*/false, now);
  }
  watch_.beat(1, {"reading", 10}, /*waits=*/false, 999);
  EXPECT_THAT(
      watch_.verdict(1001).value().message,
      HasSubstr("Host 1 is stuck in the phase 'reading'. Hosts 0, 2 are waiting in the phase 'step 7'."));
}

TEST_F(Watching, AStopLeavesTheOthersTimeToSave) {
  watch_.done(1, {143, "stopped"}, 0);
  watch_.done(2, {143, "stopped"}, 0);
  watch_.lose(2, "killed");
  EXPECT_FALSE(watch_.verdict(90));
  watch_.done(0, {143, "stopped"}, 90);
  EXPECT_EQ(watch_.verdict(90).value().status, 143);
}

TEST_F(Watching, AFailureOutranksAStopAndEndsTheJobSoon) {
  watch_.done(1, {3, "diverged"}, 0);
  watch_.done(2, {1, "the disk is full"}, 10);
  EXPECT_FALSE(watch_.verdict(11));
  EXPECT_THAT(watch_.verdict(16).value().message, HasSubstr("Host 2 failed"));
}

TEST_F(Watching, NobodyWaitsLongForAHostThatIsDone) {
  watch_.done(1, {}, 0);
  watch_.beat(0, {"saving", 1}, /*waits=*/true, 0);
  EXPECT_FALSE(watch_.verdict(50));
  watch_.beat(2, {"saving", 1}, /*waits=*/true, 50);
  EXPECT_THAT(watch_.verdict(56).value().message, HasSubstr("Host 1 has finished"));
}

TEST_F(Watching, AGatherThatAStoppedHostCannotJoinEndsTheJob) {
  watch_.done(1, {3, "diverged"}, 0);
  watch_.open_gather();
  EXPECT_EQ(watch_.verdict(6).value().status, 3);
}

}  // namespace
}  // namespace brume::testing
