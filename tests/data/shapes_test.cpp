#include "data/shapes.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/random.h"
#include "data/shape_scorer.h"

namespace brume {
namespace {

TEST(ShapeScorer, NamesEveryDrawingByItsCaption) {
  const auto dataset = shapes_dataset();
  for (Index i = 0; i < 96; ++i)
    EXPECT_EQ(describe_shape_picture(dataset->picture(i, {32, 32}, 1).pixels), dataset->sample(i).caption);
}

TEST(ShapeScorer, GivesNoCreditForNoiseOrHalfAShape) {
  EXPECT_EQ(describe_shape_picture(Random(0, "noise").uniform({32, 32, 3}, -1, 1)), "");
  for (Index i = 0; i < 24; i += 5) {
    const Array pixels = shapes_dataset()->picture(i, {32, 32}, 1).pixels;
    const auto values = pixels.values<float>();
    for (Index row = 0; row < 32; ++row) std::ranges::fill(values.subspan(row * 96, 48), values[0]);
    EXPECT_EQ(describe_shape_picture(pixels), "") << i;
  }
}

}  // namespace
}  // namespace brume
