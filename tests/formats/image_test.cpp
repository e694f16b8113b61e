#include "formats/image.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numbers>
#include <thread>

#include "base/error.h"
#include "base/random.h"
#include "base/safetensors.h"
#include "support/expect.h"
#include "support/files.h"
#include "support/images.h"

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

std::string sample(const std::string& name) { return read_file(fixture("images") / name); }

// For each sample: U8 [height, width, 4], as Pillow shows it on white, then its alpha.
Arrays expected_pictures() { return SafetensorsFile(fixture("images/expected.safetensors")).read_all(); }

std::string encoded(const Array& pixels, const std::string& extension) {
  const TempFolder folder;
  write_image(folder / ("a" + extension), pixels);
  return read_file(folder / ("a" + extension));
}

double largest_difference(const Array& actual, const Array& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  const auto a = actual.to_vector<double>();
  const auto b = expected.to_vector<double>();
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

// The message, or nothing if `action` succeeds.
std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const InputError& error) {
    return error.what();
  }
}

// [lines, ...] -> [size, ...]: Lanczos' filter from its definition, rounded to levels.
Array plainly_scaled(const Array& levels, Index scaled, Index start, Index size) {
  const auto sinc = [](double x) {
    return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
  };
  const Index lines = levels.shape()[0];
  const Index width = levels.size() / lines;
  const double step = 1.0 * lines / scaled;
  const auto values = levels.to_vector<double>();
  std::vector<double> result;
  for (Index i = 0; i < size; ++i) {
    std::vector<double> sums(width);
    double total = 0;
    for (Index k = 0; k < lines; ++k) {
      const double x = (k + 0.5 - (start + i + 0.5) * step) / std::max(step, 1.0);
      if (std::abs(x) >= 3) continue;
      const double weight = sinc(x) * sinc(x / 3);
      total += weight;
      for (Index j = 0; j < width; ++j) sums[j] += weight * values[k * width + j];
    }
    for (const double sum : sums) result.push_back(std::clamp(std::round(sum / total), 0.0, 255.0));
  }
  return Array::of<double>({size, levels.shape()[1], 3}, result);
}

Array plainly_framed(const Array& picture, const Framing& framing) {
  const Index height = picture.shape()[0];
  const Index width = picture.shape()[1];
  const double scale = std::max(1.0 * framing.height / height, 1.0 * framing.width / width);
  const auto along_rows = [&](const Array& levels, Index size) {
    const Index scaled = std::lround(scale * levels.shape()[0]);
    return plainly_scaled(levels, scaled, std::lround(framing.crop * (scaled - size)), size)
        .transpose({1, 0, 2});
  };
  const Array framed = along_rows(along_rows(picture, framing.height), framing.width);
  for (Index y = 0; framing.flip && y < framing.height; ++y) {
    const std::span row = framed.row(y).values<double>();
    for (Index x = 0; x < framing.width / 2; ++x)
      std::ranges::swap_ranges(row.subspan(3 * x, 3), row.subspan(3 * (framing.width - 1 - x), 3));
  }
  return framed;
}

Array whole_picture(const std::string& bytes) {
  const ImageSize size = inspect_image(bytes, "image").size;
  return decode_image(bytes, "image", {size.height, size.width});
}

// Writes a big-endian number over the bytes at `at`.
void patch(std::string& bytes, std::size_t at, int size, std::uint32_t value) {
  for (int i = size - 1; i >= 0; --i, value /= 256) bytes[at + i] = static_cast<char>(value % 256);
}

std::string progressive_jpeg_claiming(int height, int width) {
  std::string bytes = sample("progressive.jpg");
  patch(bytes, bytes.find("\xff\xc2") + 5, 4, 65'536U * height + width);
  return bytes;
}

TEST(Image, FilesLookAsTheyDoInPillow) {
  const Arrays pictures = expected_pictures();
  EXPECT_GE(pictures.size(), 70);
  for (const auto& [name, picture] : pictures) {
    SCOPED_TRACE(name);
    const std::string bytes = sample(name);
    const Framing whole{picture.shape()[0], picture.shape()[1]};
    const Array planes = picture.transpose({2, 0, 1});
    const ImageFacts facts = check_image(bytes, name);
    EXPECT_EQ(facts.size.height, whole.height);
    EXPECT_EQ(facts.size.width, whole.width);
    const bool is_opaque = std::ranges::min(planes.row(3).values<std::uint8_t>()) == 255;
    EXPECT_EQ(facts.has_alpha, !is_opaque || name == "animated.gif");  // whose second frame has some
    EXPECT_EQ(largest_difference(decode_alpha(bytes, name, whole), planes.row(3)), 0);
    const int tolerance = name == "half_chroma.heic" ? 15 : 1;  // libheif repeats chroma, unless it turns it
    const Array colours = decode_image(bytes, name, whole).transpose({2, 0, 1});
    for (const Index channel : {0, 1, 2})
      EXPECT_LE(largest_difference(colours.row(channel), planes.row(channel)), tolerance);
  }
}

TEST(Image, FramingIsALanczosFilterOfTheUprightPicture) {
  std::vector files{encoded(Random(0, "pixels").uniform({70, 101, 3}, -0.5, 0.5), ".png")};
  for (int code = 1; code <= 8; ++code) files.push_back(sample(std::format("turned_{}.jpg", code)));
  Random random(0, "framing");
  for (const std::string& bytes : files) {
    for (int trial = 0; trial < 8; ++trial) {
      const Index least = bytes == files[0] ? 1 : 10;  // JPEG's decoder would shrink below this
      const Framing framing{least + random.below(70), least + random.below(70), random.uniform(),
                            trial % 2 == 1};
      EXPECT_LE(largest_difference(decode_image(bytes, "image", framing),
                                   plainly_framed(whole_picture(bytes), framing)),
                2)
          << &bytes - files.data() << ": " << framing.height << " x " << framing.width;
    }
  }
}

TEST(Image, AJpegThatIsShrunkAndCroppedAsItIsDecodedStaysInPlace) {
  const std::string bytes = encoded(ramp(203, 333), ".jpg");
  const Array whole = whole_picture(bytes);
  for (const Framing& framing : {Framing{60, 20, 0.9}, {30, 30, 0}, {16, 16, 1, true}, {4, 28, 0.6}})
    EXPECT_LE(largest_difference(decode_image(bytes, "image", framing), plainly_framed(whole, framing)), 3);
}

TEST(Image, ExtremeShapesKeepAFlatColour) {
  for (const Shape& shape : {Shape{1, 10'000, 3}, {10'000, 1, 3}, {1, 1, 3}}) {
    for (const auto* extension : {".png", ".jpg"}) {
      const std::string bytes = encoded(Array(DType::F32, shape), extension);
      for (const Framing& framing : {Framing{1, 1}, {64, 64, 1}, {1, 300}, {300, 1}}) {
        const Array picture = decode_image(bytes, "image", framing);
        EXPECT_EQ(std::ranges::count(picture.values<std::uint8_t>(), 128),
                  3 * framing.height * framing.width);
      }
    }
  }
}

TEST(Image, AMaskIsBrightnessTimesAlpha) {
  // Where the alpha of these is full, partial and zero.
  const Array mask = decode_mask(sample("alpha.png"), "mask", {18, 27});
  EXPECT_EQ(mask.shape(), (Shape{18, 27}));
  const std::span top = mask.row(0).values<std::uint8_t>();
  EXPECT_NEAR(top[26], 0.299 * 230 + 0.587 * 30 + 0.114 * 220, 1);
  EXPECT_NEAR(top[13], (0.299 * 130 + 0.587 * 30 + 0.114 * 220) * 130 / 255, 1);
  EXPECT_EQ(top[0], 0);
}

TEST(Image, LevelsSpanTheSignedUnit) {
  EXPECT_EQ(to_signed_unit(Array::of<std::uint8_t>({2}, {0, 255})).to_vector<float>(),
            (std::vector{-1.0F, 1.0F}));
  const Array values = to_signed_unit(Array::of<std::uint8_t>({5, 13}, std::vector<std::uint8_t>(65, 51)));
  EXPECT_LT(largest_difference(values, Array::of<float>({5, 13}, std::vector(65, -0.6F))), 1e-7);
}

TEST(Image, CheckingAndDecodingAgreeOnDamage) {
  Random random(0, "damage");
  for (const auto& [name, picture] : expected_pictures()) {
    for (int trial = 0; trial < 6; ++trial) {
      std::string bytes = sample(name);
      const Index at = random.below(std::ssize(bytes));
      if (trial % 2 == 0)
        bytes.resize(at);
      else
        bytes[at] = static_cast<char>(bytes[at] + 1);
      const Framing strip{2, 40, random.uniform()};
      EXPECT_EQ(refusal_of([&] { check_image(bytes, name); }),
                refusal_of([&] { (void)decode_image(bytes, name, strip); }))
          << name << " at " << at;
    }
  }
}

TEST(Image, AFileThatLacksItsLastPixelsIsRefusedWhateverTheCrop) {
  for (const auto* name : {"turned_1.jpg", "progressive.jpg", "alpha.png", "lossless_alpha.webp",
                           "turned.avif", "turned.heic", "tiled_big.tif", "transparent.gif", "colour.bmp"}) {
    const std::string bytes = sample(name);
    EXPECT_TRUE(refuses([&] { (void)decode_image(bytes.substr(0, bytes.size() - 30), name, {1, 27, 0}); },
                        {name, "cut short"}));
  }
}

TEST(Image, RefusalsGiveTheCause) {
  const auto checking = [](const std::string& bytes) { return [bytes] { check_image(bytes, "a.jpg"); }; };
  EXPECT_TRUE(refuses(checking(""), {"a.jpg is empty."}));
  EXPECT_TRUE(refuses(checking("<html>404</html>"), {"a.jpg is not a JPEG"}));
  EXPECT_TRUE(refuses(checking(progressive_jpeg_claiming(60'000, 50'000)), {"50000 x 60000", "250 million"}));
  std::string png = sample("alpha.png");
  patch(png, png.size() - 16, 4, 0);
  EXPECT_TRUE(refuses(checking(png), {"a.jpg cannot be decoded", "CRC"}));
  std::string bmp = sample("runs_8.bmp");
  patch(bmp, 18, 4, 0xffff'ff7f);
  EXPECT_TRUE(refuses(checking(bmp), {"2147483647 x 2", "100000 on a side"}));
}

TEST(Image, ThreadsGetTheCausesOfTheirOwnErrors) {
  const auto repeat = [](const std::string& bytes) {
    const auto check = [&] { check_image(bytes, "image"); };
    const std::string first = refusal_of(check);
    EXPECT_FALSE(first.empty());
    for (int i = 0; i < 50; ++i) EXPECT_EQ(refusal_of(check), first);
  };
  const std::jthread other(repeat, sample("turned.tif").substr(0, 100));
  repeat(sample("transparent.gif").substr(0, 60));
}

[[noreturn]] void check_with_little_memory(const std::string& bytes) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit limit{pages * getpagesize() + (64 << 20), RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &limit);
  try {
    check_image(bytes, "image");
  } catch (const std::bad_alloc&) {
    _exit(0);
  }
  _exit(1);
}

TEST(Image, ALackOfMemoryIsNotBlamedOnTheFile) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(check_with_little_memory(progressive_jpeg_claiming(15'000, 15'000)),
              ::testing::ExitedWithCode(0), "");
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
      EXPECT_TRUE(refuses([&] { check_image(read_file(folder / name), name); }, {name}))
          << name << " " << size;
    }
  }
}

TEST(Image, AGridShowsEachPictureAboveItsLabel) {
  const std::vector pictures(2, Array::of<float>({1, 1, 3}, {1, -1, -1}));
  const auto sheet = [&](const std::string& label) {
    return labelled_grid(pictures, std::vector<std::string>{"", label}).transpose({2, 0, 1});
  };
  const auto ink = [&](const std::string& label) {
    return std::ranges::count_if(sheet(label).row(0).values<float>(), [](float red) { return red < 1; });
  };
  EXPECT_EQ(std::ranges::count(sheet("").row(1).values<float>(), -1.0F), 2 * 128 * 128);
  EXPECT_EQ(ink(" "), 0);
  EXPECT_GT(ink("<b> & \xff"), ink("<b>"));
  EXPECT_GT(ink("<b>"), 0);
  EXPECT_GT(sheet("a\nb\nc\nd").shape()[1], sheet("a").shape()[1]);
  EXPECT_EQ(sheet(std::string(5000, 'a')).shape(), sheet("a\nb\nc\nd").shape());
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
