#include "formats/records/webdataset.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "formats/records/stream_checks.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

constexpr StreamFormat kFormat{open_webdataset};
const std::string kEndMarker(1024, '\0');

std::string header(const std::string& name, Index size) {
  std::string block(512, '\0');
  block.replace(0, name.size(), name);
  block.replace(124, 11, std::format("{:011o}", size));
  block.replace(148, 9, "        0");
  return block.replace(148, 6, std::format("{:06o}", std::accumulate(block.begin(), block.end(), 0)));
}

std::string member(const std::string& name, std::string contents) {
  const Index size = std::ssize(contents);
  contents.resize(round_up(size, 512));
  return header(name, size) + contents;
}

Texts written_samples() {
  Texts samples(40);
  for (int row = 0; row < 40; ++row) {
    for (int i = 0; i < 9 * row; ++i) samples[row] += std::format("image {}", row);
    samples[row] += std::format(".|caption {}", row);
  }
  return samples;
}

class WebDataset : public ::testing::Test {
 protected:
  FileInfo holding(std::string_view bytes) const { return scratch_.holding(bytes); }
  FileInfo archive(const std::string& name) const { return holding(unpacked_record_fixture(name + ".tar")); }

 private:
  ScratchFile scratch_;
};

TEST_F(WebDataset, ReadsWhatThePackageWrites) {
  EXPECT_EQ(kFormat.read({archive("written")}), written_samples());
  EXPECT_EQ(kFormat.read({holding(record_fixture("written.tar.gz"))}), written_samples());
}

TEST_F(WebDataset, ReadsLongNamesAndPassesOverClutter) {
  Texts expected;
  for (int row = 0; row < 6; ++row) expected.push_back(std::format("image {0}|caption {0}", row));
  for (const char* name : {"ustar", "gnu", "pax"}) {
    EXPECT_EQ(kFormat.read({archive(name)}), expected) << name;
    EXPECT_THAT(open_webdataset(Storage(), {archive(name)}, {})->next()->where, EndsWith("très.long/猫0\""));
  }
}

TEST_F(WebDataset, FindsTheImageMaskAndCaption) {
  const FileInfo file = archive("columns");
  EXPECT_THAT(kFormat.read({file}),
              ElementsAre("image|usual", "image|short", "image|usual", HasSubstr("several images"),
                          HasSubstr("no image"), HasSubstr("!Its .json file"), "image"));
  EXPECT_THAT(kFormat.read({file}, {.image = "PNG", .caption = "long", .mask = "mask"}),
              ElementsAre("image/mask", "image|one|two", "image|chosen", "second", HasSubstr("no image"),
                          HasSubstr("!Its .json file"), "other"));
}

TEST_F(WebDataset, AVideoTakesTheImagesPlaceIfTheModelTakesIt) {
  const FileInfo file =
      holding(member("0.jpg", "cover") + member("0.MP4", "video") + member("1.png", "image") +
              member("2.webm", "video") + member("2.depth.mp4", "depth") + kEndMarker);
  EXPECT_THAT(kFormat.read({file}, {.takes_videos = true}), ElementsAre("video", "image", "video"));
  EXPECT_THAT(kFormat.read({file}, {.video = "depth", .takes_videos = true}),
              ElementsAre("video", "image", "depth"));
  EXPECT_THAT(kFormat.read({file}), ElementsAre("cover", "image", HasSubstr("still pictures")));
}

TEST_F(WebDataset, PairsNamesThatHaveMoreDots) {
  EXPECT_THAT(
      kFormat.read({holding(member("cat.v2.jpg", "image") + member("cat.v2.txt", "a cat") + kEndMarker)}),
      ElementsAre("image|a cat"));
}

TEST_F(WebDataset, PartsTileAndMarksResume) {
  for (const char* name : {"written", "gnu", "pax", "columns"}) {
    const FileInfo file = archive(name);
    kFormat.expect_parts_to_tile(file, 20);
    kFormat.expect_marks_to_resume({file, 0, file.size / 2});
    kFormat.expect_marks_to_resume({file, file.size / 5, file.size / 2});
  }
  const FileInfo compressed = holding(record_fixture("pax.tar.gz"));
  kFormat.expect_parts_to_tile(compressed, 6);
  kFormat.expect_marks_to_resume({compressed, compressed.size / 2});
}

TEST_F(WebDataset, FetchesLittleMoreThanItsPart) {
  std::string bytes;
  const std::string image = random_bytes(50'000, 1);
  for (int row = 0; row < 80; ++row)
    bytes += member(std::format("{}.jpg", row), image) + member(std::format("{}.txt", row), "caption");
  const FileInfo file = holding(bytes + kEndMarker);
  const auto read_quarter = [&] {
    EXPECT_NEAR(kFormat.read({file, file.size / 2, file.size / 4 * 3}).size(), 20, 1);
  };
  EXPECT_LT(bytes_fetched_by(read_quarter), file.size * 0.3);
}

TEST_F(WebDataset, ADamagedHeaderIsOneProblemAndCostsAtMostTwoSamples) {
  const std::string intact = unpacked_record_fixture("written.tar");
  const Texts samples = written_samples();
  for (auto magic = intact.find("ustar"); magic < 50'000; magic = intact.find("ustar", magic + 1)) {
    std::string bytes = intact;
    bytes[magic - 130] ^= 1;  // in the size
    const FileInfo file = holding(bytes);
    Texts found = kFormat.read({file});
    EXPECT_EQ(std::erase_if(found, [](const std::string& sample) { return sample.starts_with('!'); }), 1);
    EXPECT_GE(found.size(), samples.size() - 2);
    for (const std::string& sample : found) ASSERT_TRUE(std::ranges::contains(samples, sample)) << magic;
    kFormat.expect_parts_to_tile(file, 2);
  }
}

TEST_F(WebDataset, ALongRunOfZerosIsDamage) {
  const std::string samples = member("0.jpg", "first") + member("1.jpg", "second");
  EXPECT_THAT(kFormat.read({holding(samples + std::string(10'240, '\0'))}), ElementsAre("first", "second"));
  EXPECT_THAT(kFormat.read({holding(samples + std::string(1 << 20, '\0'))}).back(), HasSubstr("!"));
}

TEST_F(WebDataset, ACutFileEndsWithAProblem) {
  const std::string intact = unpacked_record_fixture("written.tar");
  const Texts samples = written_samples();
  for (std::size_t size = 128; size < 20'000; size += 128) {
    Texts found = kFormat.read({holding(intact.substr(0, size))});
    ASSERT_FALSE(found.empty());
    EXPECT_THAT(found.back(), HasSubstr("cut short")) << size;
    found.pop_back();
    EXPECT_TRUE(std::ranges::starts_with(samples, found)) << size;
  }
}

TEST_F(WebDataset, ReadsJoinedArchivesAndNamesWhatIsWrongWithASample) {
  const std::string bytes = member("a.jpg", "one") + kEndMarker + member("b.jpg", "x") +
                            member("b.JPG", "y") + member("c.jpg", "x") + member("c.txt", "caf\xe9") +
                            member("d.jpg", "") + header("e.jpg", kLargestRecord + 1) + kEndMarker;
  EXPECT_THAT(kFormat.read({holding(bytes)}), ElementsAre("one", HasSubstr("two .jpg"), HasSubstr("UTF-8"),
                                                          HasSubstr("empty"), HasSubstr("cut short")));
  EXPECT_EQ(kFormat.read({holding(kEndMarker)}), Texts());
}

}  // namespace
}  // namespace brume::testing
