#include <gmock/gmock.h>

#include "data/source.h"
#include "data/videos.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Lengths = std::vector<Index>;

// Of one pixel, with a tenth of a second for each frame.
std::string animated_gif(Index frames) {
  using namespace std::string_literals;
  std::string bytes = "GIF89a\1\0\1\0\x80\0\0\0\0\0\xFF\xFF\xFF"s;
  for (Index i = 0; i < frames; ++i) bytes += "!\xF9\4\0\x0A\0\0\0,\0\0\0\0\1\0\1\0\0\2\2\x44\1\0"s;
  return bytes + ';';
}

class VideoFolder : public ::testing::Test {
 protected:
  VideoFolder() {
    options_.train_data_dir = data_;
    options_.output_dir = folder_ / "runs";
    options_.default_caption = "";
  }

  Source open() {
    return Source(options_, [&] { return rule_; });
  }

  // Each sample as "name:frames:caption".
  std::vector<std::string> samples() {
    const auto dataset = open().dataset;
    std::vector<std::string> found;
    for (Index i = 0; i < dataset->size(); ++i) {
      const Sample sample = dataset->sample(i);
      found.push_back(
          std::format("{}:{}:{}", Path(sample.source).filename().string(), sample.frames, sample.caption));
    }
    return found;
  }

  void write_still(const Path& name) const { write_image(data_ / name, Array(DType::F32, {32, 32, 3})); }

  TempFolder folder_;
  Path data_ = folder_ / "data";
  Options options_;
  std::optional<ClipRule> rule_ = kRule;
};

TEST(ClipLengths, SuitTheModel) {
  Options options;
  EXPECT_EQ(ClipLengths({4, 121}, options).all(), (Lengths{5, 9, 17, 33, 49, 65, 81, 97, 113, 121}));
  EXPECT_EQ(ClipLengths({8, 33}, options).all(), (Lengths{9, 17, 33}));
  EXPECT_EQ(ClipLengths({4, 1}, options).all(), Lengths{1});
  options.frame_buckets = {101, 21, 1};
  EXPECT_EQ(ClipLengths({4, 81}, options).all(), (Lengths{1, 21, 81}));
  options.frame_buckets = {16};
  EXPECT_TRUE(refuses([&] { ClipLengths({4, 81}, options); }, {"frame_buckets has 16", "13 and 17"}));
}

TEST(ClipReport, NamesTheFirstTenOfEachKindAndCountsTheRest) {
  ClipReport report(ClipLengths({4, 81}, Options()));
  EXPECT_EQ(report.add("walk.mp4", {.frames = 120, .seconds = 4}, 49),
            "walk.mp4 has 120 frames at 30 fps (4.0 s); 81 frames at 16 fps need 5.1 s, so it trains as 49.");
  EXPECT_EQ(report.add("exact.mp4", {.frames = 81, .seconds = 81.0 / 16}, 81), "");
  Index messages = 0;
  for (Index i = 0; i < 1500; ++i)
    messages += report.add(std::to_string(i), {.frames = 300, .seconds = 10.01}, 81).empty() ? 0 : 1;
  EXPECT_EQ(messages, 12);
  EXPECT_THAT(report.summary(), ElementsAre(HasSubstr("walk.mp4"),
                                            AllOf(HasSubstr("9 has 300 frames at 29.97 fps (10.0 s)"),
                                                  HasSubstr("1500 in all"), HasSubstr("and 1490 more"))));
}

TEST_F(VideoFolder, EachVideoTrainsAsTheLongestClipThatItFills) {
  write_ramp(data_ / "a.mp4", 40, 32);
  write_ramp(data_ / "b.mp4", 16);
  write_ramp(data_ / "c.mp4", 1);
  write_file(data_ / "d.gif", animated_gif(4));
  write_still("e.png");
  write_ramp(data_ / "2_sks/f.mp4", 17);
  write_file(data_ / "b.txt", "walking");
  EXPECT_THAT(samples(), ElementsAre("f.mp4:17:", "f.mp4:17:", "a.mp4:17:", "b.mp4:9:walking",
                                     "c.mp4:1:", "d.gif:5:", "e.png:1:"));
  Source source = open();
  EXPECT_THAT(ramp_frames(source.dataset->picture(2, {16, 24}, 5).pixels), ElementsAre(0, 2, 4, 6, 8));
  EXPECT_EQ(source.dataset->picture(3, {16, 24}, 9).pixels.shape(), (Shape{9, 16, 24, 3}));
  EXPECT_EQ(source.dataset->picture(4, {16, 24}, 1).pixels.shape(), (Shape{16, 24, 3}));
  EXPECT_THAT(
      logged_by([&] { source.report_skipped(); }),
      AllOf(HasSubstr(
                "b.mp4 has 16 frames at 16 fps (1.0 s); 17 frames at 16 fps need 1.1 s, so it trains as 9"),
            HasSubstr("a.mp4 has 40 frames at 32 fps"), HasSubstr("d.gif"), Not(HasSubstr("c.mp4")),
            Not(HasSubstr("f.mp4"))));

  rule_.reset();
  EXPECT_THAT(samples(), ElementsAre("d.gif:1:", "e.png:1:"));
}

TEST_F(VideoFolder, APictureModelIsToldWhyVideosDoNotServe) {
  write_ramp(data_ / "a.mp4", 5);
  write_file(data_ / "a.txt", "walking");
  rule_.reset();
  for (const auto type :
       {Options::DatasetType::Auto, Options::DatasetType::Folder, Options::DatasetType::Hf}) {
    options_.dataset_type = type;
    EXPECT_TRUE(refuses([&] { open(); }, {"a.mp4", "still pictures"}));
  }
  options_.dataset_type = Options::DatasetType::Auto;
  write_still("b.png");
  write_file(data_ / "metadata.csv", "file_name,text\na.mp4,one\nb.png,two\n");
  EXPECT_TRUE(refuses([&] { open(); }, {"row 2", "a.mp4 is a video", "skip_bad_samples"}));
}

TEST_F(VideoFolder, TablesNameVideos) {
  write_ramp(data_ / "train/a.mp4", 5);
  write_ramp(data_ / "test/b.mp4", 5);
  for (const char* table : {"file_name,text\ntrain/a.mp4,one\ntest/b.mp4,two\n", "video,text\na.mp4,one\n"}) {
    write_file(data_ / "metadata.csv", table);
    EXPECT_THAT(samples(), ElementsAre("a.mp4:5:one")) << table;
  }
}

TEST_F(VideoFolder, TheStillOfALivePhotoIsLeftOutUnlessItHasItsOwnCaption) {
  write_ramp(data_ / "IMG_1.mp4", 5);
  std::filesystem::rename(data_ / "IMG_1.mp4", data_ / "IMG_1.MOV");
  write_still("IMG_1.jpg");
  write_file(data_ / "IMG_1.txt", "a wave");
  EXPECT_THAT(samples(), ElementsAre("IMG_1.MOV:5:a wave"));
  write_file(data_ / "IMG_1.jpg.txt", "a hand");
  EXPECT_THAT(samples(), ElementsAre("IMG_1.MOV:5:a wave", "IMG_1.jpg:1:a hand"));
}

TEST_F(VideoFolder, OneMaskServesForAllFrames) {
  write_ramp(data_ / "a.mp4", 5);
  write_ramp(data_ / "b.mp4", 5);
  write_still("a.mask.png");
  options_.masked_loss = true;
  const auto dataset = open().dataset;
  ASSERT_EQ(dataset->size(), 2);
  const auto mask_of = [&](Index i) {
    return dataset->picture(i, {1, 2}, 5).mask.value_or(Array()).to_vector<float>();
  };
  EXPECT_THAT(mask_of(0), ElementsAre(128, 128));
  EXPECT_THAT(mask_of(1), ElementsAre(255, 255));
}

TEST_F(VideoFolder, ShortAndDamagedVideosAreNamedBeforeTraining) {
  write_ramp(data_ / "good.mp4", 17);
  write_ramp(data_ / "short.mp4", 6, 30);
  const std::string whole = read_file(data_ / "good.mp4");
  write_file(data_ / "cut.mp4", whole.substr(0, whole.size() - 60));
  write_file(data_ / "text.webm", "not a video");
  EXPECT_TRUE(
      refuses([&] { open(); }, {"short.mp4 has 6 frames at 30 fps (0.20 s); 5 frames at 16 fps need 0.31 s",
                                "cut.mp4", "text.webm", "3 of the 4"}));
  options_.skip_bad_samples = true;
  EXPECT_THAT(samples(), ElementsAre("good.mp4:17:"));
  options_.frame_buckets = {1};
  EXPECT_THAT(samples(), ElementsAre("good.mp4:17:", "short.mp4:1:"));
}

TEST_F(VideoFolder, AStoredSurveyServesForAnyRateAndRule) {
  write_ramp(data_ / "a.mp4", 40);
  for (int i = 0; i < 70; ++i) write_file(data_ / std::format("b{}.gif", i), animated_gif(8));
  const auto lengths = [&] {
    const auto dataset = open().dataset;
    return Lengths{dataset->sample(0).frames, dataset->sample(1).frames};
  };
  const auto is_checked = [&] { return logged_by([&] { open(); }).contains("Checking"); };
  EXPECT_EQ(lengths(), (Lengths{17, 9}));
  EXPECT_TRUE(std::filesystem::exists(folder_ / "runs/.cache/folders"));
  EXPECT_FALSE(is_checked());
  options_.fps = 6;
  rule_->longest = 9;
  EXPECT_EQ(lengths(), (Lengths{9, 5}));
  options_.fps = 16;
  rule_->longest = 33;
  EXPECT_TRUE(is_checked());  // as far as it is now used
  EXPECT_EQ(lengths(), (Lengths{33, 9}));
  rule_.reset();
  EXPECT_EQ(lengths(), (Lengths{1, 1}));
}

TEST_F(VideoFolder, TheClassFillsTheSubjectsClips) {
  write_ramp(data_ / "a.mp4", 17);
  write_ramp(data_ / "b.mp4", 5);
  write_still("c.png");
  write_ramp(folder_ / "class/long.mp4", 9);
  write_image(folder_ / "class/still.png", Array(DType::F32, {32, 32, 3}));
  options_.train_data_dir.reset();
  options_.instance_data_dir = data_;
  options_.instance_prompt = "sks";
  options_.class_prompt = "any";
  Source source = open();
  const auto feed = source.feed(options_, {.rows = 2, .frame = {16, 16}, .clips = kRule});
  EXPECT_THAT(
      logged_by([&] { feed->use_class_pictures(source.open_class_pictures(folder_ / "class", options_)); }),
      HasSubstr("last frame is held"));
  std::set<Digest> needed;
  for (const Item& item : feed->needs(0, 100'000)) needed.insert(item.picture_digest());
  feed->start(0, "",
              [](Item& item) { item.tensors["pixels"] = item.decode(item.framing, item.frames).pixels; });
  std::set<std::string> seen;
  for (Index number = 0; number < 24; ++number) {
    const Item item = feed->next().value_or(Step{}).items.at(1);
    EXPECT_TRUE(needed.contains(item.picture_digest()));
    const std::vector<Index> frames = ramp_frames(item.tensors.at("pixels"));
    seen.insert(std::format("{} {} {}", Path(item.source).stem().string(), frames.size(), frames.back()));
  }
  EXPECT_THAT(seen, ElementsAre("long 1 0", "long 17 8", "long 5 4", "still 1 26"));
}

TEST_F(VideoFolder, SyntheticClipsAreOfTheLongestLength) {
  options_.dataset_type = Options::DatasetType::Synthetic;
  const auto feed = open().feed(options_, {.frame = {8, 16}, .clips = kRule});
  EXPECT_THAT(feed->buckets(), ElementsAre(Extent{{8, 16}, 17}));
  const Item item = feed->needs(0, 1).at(0);
  EXPECT_EQ(item.decode(item.framing, item.frames).pixels.shape(), (Shape{17, 8, 16, 3}));
}

}  // namespace
}  // namespace brume::testing
