#include "models/tiles.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "base/error.h"
#include "base/random.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

// Each square of `side` positions becomes one, with their channels side by side.
Array fold(const Array& clip, Index side) {
  const Shape& s = clip.shape();
  return clip.reshape({s[0] * s[1], s[2] / side, side, s[3] / side, side * s[4]})
      .transpose({0, 1, 3, 2, 4})
      .reshape({s[0], s[1], s[2] / side, s[3] / side, side * side * s[4]});
}

Array unfold(const Array& clip, Index side) {
  const Shape& s = clip.shape();
  return clip.reshape({s[0] * s[1], s[2], s[3], side, s[4] / side})
      .transpose({0, 1, 3, 2, 4})
      .reshape({s[0], s[1], s[2] * side, s[3] * side, s[4] / side / side});
}

TEST(Tiles, AreAlikeAndSmallAndPutEveryResultInItsPlace) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  const auto between = [&](Index low, Index high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 200; ++trial) {
    const bool encodes = trial % 2 == 0;
    const Index unit = encodes ? 2 : 1;
    const Tiling tiling{between(unit, 24), unit};
    const Shape shape{between(1, 2), between(1, 2), unit * between(1, 30), unit * between(1, 30), 4};
    const Array clip = Random(0, "clip", trial, 0).normal(shape);
    const auto network = [&](const Array& x) { return encodes ? fold(x, 2) : unfold(x, 2); };
    std::set<Shape> shapes;
    const Array result = in_tiles(clip, tiling, [&](const Array& tile) {
      shapes.insert(tile.shape());
      return network(tile);
    });
    SCOPED_TRACE(std::format("{} in tiles of {}", to_string(shape), tiling.side));
    ASSERT_EQ(shapes.size(), 1U);
    const Shape& tile = *shapes.begin();
    EXPECT_LE(tile[2] * tile[3], tiling.side * tiling.side);
    EXPECT_EQ(tile == shape, shape[2] * shape[3] <= tiling.side * tiling.side);
    EXPECT_LT(relative_error(result, network(clip)), 1e-6);
  }
}

TEST(Tiles, RepeatLittleWork) {
  Index positions = 0;
  (void)in_tiles(Array(DType::U8, {1, 1, 720, 1280, 1}), {512, 8}, [&](const Array& tile) {
    EXPECT_EQ(tile.dtype(), DType::U8);
    positions += tile.size();
    return tile;
  });
  EXPECT_LT(positions, 720 * 1280 * 3 / 2);
}

TEST(Tiles, RefuseAClipThatIsNotWholeUnits) {
  EXPECT_THROW((void)in_tiles(Array(DType::F32, {1, 1, 20, 32, 1}), {16, 8}, std::identity{}), Error);
}

}  // namespace
}  // namespace brume::testing
