#include "formats/image.h"

#include "base/random.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

// Red grows from left to right, and green from top to bottom.
Array ramp(Index height, Index width) {
  Array pixels(DType::F32, {height, width, 3});
  const auto at = [](Index i, Index count) {
    return static_cast<float>(2 * i + 1 - count) / static_cast<float>(count);
  };
  for (Index i = 0; i < height * width; ++i) {
    pixels.values<float>()[3 * i] = at(i % width, width);
    pixels.values<float>()[3 * i + 1] = at(i / width, height);
  }
  return pixels;
}

TEST(Image, EachFormatReadsBack) {
  const TempFolder folder;
  for (const auto* name : {"a.png", "a.JPG", "a.webp"}) {
    write_image(folder / name, ramp(48, 64));
    EXPECT_LT(relative_error(read_image(folder / name), ramp(48, 64)), 0.04) << name;
  }
}

TEST(Image, FramingScalesCropsAndFlipsWithoutStretching) {
  const TempFolder folder;
  write_image(folder / "a.png", ramp(40, 80));
  for (const Index side : {20, 40, 100}) {
    const auto red_at_centre = [&](double crop, bool flip, Index column) {
      return read_image(folder / "a.png", {side, side, crop, flip})
          .row(side / 2)
          .row(column)
          .values<float>()[0];
    };
    EXPECT_NEAR(red_at_centre(0, false, side / 4), -0.75, 0.04);
    EXPECT_NEAR(red_at_centre(0.5, false, side / 4), -0.25, 0.04);
    EXPECT_NEAR(red_at_centre(1, true, side / 4), 0.75, 0.04);
  }
}

TEST(Image, AFileThatIsCutShortIsNamed) {
  const TempFolder folder;
  for (const auto* name : {"cut.png", "cut.jpg", "cut.webp"}) {
    write_image(folder / name, Random(0, "pixels").uniform({64, 64, 3}, -1, 1));
    const std::string whole = read_file(folder / name);
    for (const std::size_t size : {0UZ, 10UZ, whole.size() / 2}) {
      write_file(folder / name, whole.substr(0, size));
      EXPECT_TRUE(refuses([&] { check_image(folder / name); }, {name})) << name << " " << size;
    }
  }
}

TEST(Image, EveryExifOrientationComesOutUpright) {
  const auto folder = external_data("exif");
  if (!folder) GTEST_SKIP() << "BRUME_TEST_DATA is not set";
  const auto read = [&](int code) {
    return read_image(*folder / std::format("Landscape_{}.jpg", code), {32, 32, 0.1, true});
  };
  for (const int code : {3, 6, 8}) EXPECT_LT(relative_error(read(code), read(1)), 0.15) << code;
}

}  // namespace
}  // namespace brume::testing
