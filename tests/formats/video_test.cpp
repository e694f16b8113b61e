#include "formats/video.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <future>

#include "base/error.h"
#include "base/random.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using Numbers = std::vector<Index>;

constexpr Framing kWhole{32, 48};

std::string sample(const Path& name) { return read_file(fixture("videos") / name); }

// U8 [height, width, 3], as make_video_fixtures.py draws it.
Array scene(Index number, Index height = kWhole.height, Index width = kWhole.width) {
  std::vector<std::uint8_t> levels;
  const auto ramp = [](Index i, Index count) { return std::lround(40 + 176 * (i + 0.5) / count); };
  for (Index i = 0; i < height * width; ++i)
    levels.append_range(std::array{ramp(i % width, width), ramp(i / width, height), 40 + 16 * number});
  return Array::of({height, width, 3}, levels);
}

// The root of the mean square, in levels.
double difference(const Array& actual, const Array& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  double sum = 0;
  const std::span a = actual.values<std::uint8_t>();
  const std::span b = expected.values<std::uint8_t>();
  for (std::size_t i = 0; i < a.size(); ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(sum / actual.size());
}

Array whole_clip(const std::string& bytes, double fps, const Framing& framing = kWhole) {
  return decode_video(bytes, "clip", framing, inspect_video(bytes, "clip").frames_at(fps), fps);
}

// Which frames of the scene are picked, going by their blue.
Numbers picked(const Path& name, double fps) {
  const Array clip = whole_clip(sample(name), fps, {1, 1});
  Numbers numbers;
  for (Index i = 0; i < clip.shape()[0]; ++i)
    numbers.push_back(std::lround((clip.row(i).values<std::uint8_t>()[2] - 40) / 16.0));
  return numbers;
}

Array as_framed_image(const Array& levels, const Framing& framing) {
  const TempFolder folder;
  write_image(folder / "a.png", to_signed_unit(levels));
  return decode_image(read_file(folder / "a.png"), "image", framing);
}

std::string written(const Array& levels, double fps) {
  const TempFolder folder;
  write_video(folder / "a.mp4", to_signed_unit(levels), fps);
  return read_file(folder / "a.mp4");
}

std::vector<Path> even_clips() {
  std::vector<Path> files(std::filesystem::directory_iterator(fixture("videos/even")), {});
  std::ranges::sort(files);
  return files;
}

TEST(Video, EveryWayOfSavingAClipGivesItBack) {
  EXPECT_GE(even_clips().size(), 29);
  for (const Path& file : even_clips()) {
    SCOPED_TRACE(file.filename());
    const std::string bytes = read_file(file);
    EXPECT_TRUE(is_video(bytes) && has_video_extension(file));
    const VideoFacts facts = inspect_video(bytes, file);
    EXPECT_EQ(facts.size, (ImageSize{32, 48}));
    EXPECT_EQ(facts.frames, 12);
    EXPECT_NEAR(facts.seconds, 0.75, 1e-3);
    const Array clip = whole_clip(bytes, 16);
    ASSERT_EQ(clip.shape(), (Shape{12, 32, 48, 3}));
    for (Index i = 0; i < 12; ++i) EXPECT_LT(difference(clip.row(i), scene(i)), 2) << "frame " << i;
    EXPECT_EQ(difference(whole_clip(bytes, facts.rate()), clip), 0);
  }
}

TEST(Video, FramesAreFramedAsImagesAre) {
  Random random(0, "framing");
  for (const Path& file : even_clips()) {
    const std::string bytes = read_file(file);
    for (const bool flip : {false, true}) {
      const Framing framing{1 + random.below(60), 1 + random.below(60), random.uniform(), flip};
      EXPECT_LT(difference(whole_clip(bytes, 2, framing).row(1), as_framed_image(scene(8), framing)), 2)
          << file.filename() << ": " << framing.height << " x " << framing.width;
    }
  }
}

TEST(Video, FineDetailIsShrunkAsInImages) {
  Array noise(DType::U8, {96, 160, 3});
  Random random(0, "noise");
  for (Index i = 0; i < noise.size(); i += 3)
    std::ranges::fill(noise.values<std::uint8_t>().subspan(i, 3), 64 + random.below(128));
  const std::string bytes = written(stack(std::array{noise}), 1);
  const Array whole = whole_clip(bytes, 1, {96, 160}).row(0);
  for (const Framing& framing : {Framing{70, 70, 0.3}, {33, 20, 1, true}, {3, 4}, {100, 200}})
    EXPECT_LT(difference(whole_clip(bytes, 1, framing).row(0), as_framed_image(whole, framing)), 1.5)
        << framing.height;
}

TEST(Video, TheFrameOnShowIsPicked) {
  for (const auto* name : {"even/h264.mp4", "even/h264.avi", "even/vp9.webm", "even/late_start.mkv"}) {
    SCOPED_TRACE(name);
    EXPECT_EQ(picked(name, 8), (Numbers{0, 2, 4, 6, 8, 10}));
    EXPECT_EQ(picked(name, 10), (Numbers{0, 1, 3, 4, 6, 8, 9, 11}));
    EXPECT_EQ(picked(name, 24), (Numbers{0, 0, 1, 2, 2, 3, 4, 4, 5, 6, 6, 7, 8, 8, 9, 10, 10, 11}));
    EXPECT_EQ(picked(name, 0.5), Numbers{0});
  }
  for (const auto* name : {"uneven.mp4", "uneven.webm"})
    EXPECT_EQ(picked(name, 16), (Numbers{0, 1, 2, 2, 2, 2, 3, 4, 4, 4, 4, 4, 5})) << name;
}

TEST(Video, GifsAreTimedAsInBrowsers) {
  EXPECT_EQ(picked("sixteenths.gif", 16), (Numbers{0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(picked("hasty.gif", 20), (Numbers{0, 0, 1, 1, 2, 3, 3, 3, 3}));
}

TEST(Video, ColoursFollowTheDefinitions) {
  EXPECT_LT(difference(whole_clip(sample("lossless.mkv"), 1).row(0), scene(0)), 0.8);
  EXPECT_LT(difference(whole_clip(sample("untagged_large.mp4"), 1).row(0), scene(0)), 1.5);
}

TEST(Video, HdrIsMappedToSrgb) {
  for (const auto* name : {"pq.mov", "hlg.mov"})
    EXPECT_LT(difference(whole_clip(sample(name), 1).row(0), scene(5)), 2) << name;
}

TEST(Video, WhatIsTransparentIsWhite) {
  const Array expected = scene(1);
  for (Index y = 0; y < 16; ++y) std::ranges::fill(expected.row(y).values<std::uint8_t>().first(3 * 16), 255);
  for (const auto& [name, tolerance] : {std::pair{"alpha.webm", 3}, {"alpha.mov", 3}, {"alpha.gif", 6}}) {
    const Array clip = whole_clip(sample(name), 16);
    EXPECT_LT(difference(clip.row(clip.shape()[0] - 1), expected), tolerance) << name;
  }
}

TEST(Video, StillsAreNotVideos) {
  for (const auto& file : std::filesystem::directory_iterator(fixture("images")))
    EXPECT_EQ(is_video(read_file(file)), file.path().filename() == "animated.gif") << file;
  EXPECT_FALSE(has_video_extension("a.gif"));
  EXPECT_TRUE(has_video_extension("a.MOV"));
}

TEST(Video, RefusalsGiveTheCause) {
  const auto inspecting = [](const std::string& bytes) {
    return [bytes] { (void)inspect_video(bytes, "a.mp4"); };
  };
  EXPECT_TRUE(refuses(inspecting(""), {"a.mp4 is empty."}));
  EXPECT_TRUE(refuses(inspecting("<html>404</html>"), {"a.mp4 is not an MP4"}));
  EXPECT_TRUE(refuses(inspecting(sample("song.mp4")), {"a.mp4 holds no video."}));
  EXPECT_TRUE(refuses(inspecting(sample("unknown_codec.avi")), {"flv1", "Convert it"}));
  EXPECT_TRUE(refuses(inspecting(sample("hasty.gif").replace(6, 4, "\x10\x27\x88\x13")),
                      {"10000 x 5000", "40 million"}));
  const std::string bytes = sample("even/h264.mp4");
  EXPECT_TRUE(
      refuses([&] { (void)decode_video(bytes, "a.mp4", kWhole, 7, 8); }, {"a.mp4 is too short", "6 frames"}));
  EXPECT_TRUE(refuses([&] { (void)decode_video(bytes, "a.mp4", {9000, 9000}, 30, 60); }, {"2 billion"}));
}

TEST(Video, AFileThatIsCutShortIsRefusedHoweverFewFramesAreWanted) {
  for (const auto* name : {"even/h264.mp4", "even/prores.mov", "even/h264.mkv", "even/vp9.webm",
                           "even/mjpeg.avi", "sixteenths.gif"}) {
    const std::string bytes = sample(name);
    for (std::size_t size = bytes.size() - 2; size > 200; size = size * 9 / 10) {
      EXPECT_TRUE(refuses([&] { (void)decode_video(bytes.substr(0, size), name, kWhole, 1, 16); },
                          {name, "cut short"}))
          << name << " at " << size;
    }
  }
}

TEST(Video, DamageIsRefusedInSilenceButOnlyAsFarAsFramesAreDecoded) {
  std::string bytes = sample("even/h264.mp4");
  bytes.replace(bytes.size() - 20, 20, 20, '\xff');
  ::testing::internal::CaptureStderr();
  EXPECT_NO_THROW((void)decode_video(bytes, "a.mp4", kWhole, 4, 16));
  EXPECT_TRUE(refuses([&] { (void)decode_video(bytes, "a.mp4", kWhole, 12, 16); }, {"a.mp4", "damaged"}));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(Video, ADamagedFirstFrameIsNotPassedOver) {
  for (const auto* name : {"even/h264.mp4", "even/h264.mkv"}) {
    std::string bytes = sample(name);
    const std::size_t note = bytes.find("x264 - core");  // the slice follows it, in the first packet
    bytes.replace(bytes.find('\0', note), 50, 50, '\0');
    EXPECT_TRUE(refuses([&] { (void)decode_video(bytes, name, kWhole, 1, 16); }, {name, "damaged"}));
  }
}

TEST(Video, AFileThatNamesAnotherDoesNotOpenIt) {
  const TempFolder folder;
  const std::string other = folder / "other.mp4";
  write_file(other, sample("even/h264.mp4"));
  const int watch = inotify_init1(IN_NONBLOCK);
  ASSERT_GE(inotify_add_watch(watch, other.c_str(), IN_OPEN), 0);
  for (const std::string& list :
       {std::format("ffconcat version 1.0\nfile {}\n", other),
        std::format("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n", other)})
    EXPECT_TRUE(refuses([&] { (void)inspect_video(list, folder / "list.m3u8"); }, {"is not an MP4"}));
  std::array<char, 256> events{};
  EXPECT_LT(read(watch, events.data(), events.size()), 0);
  close(watch);
}

TEST(Video, ThreadsGetTheSameResults) {
  const auto work = [] { return written(whole_clip(sample("even/hevc_10_bits.mov"), 10, {20, 20}), 10); };
  auto other = std::async(std::launch::async, work);
  EXPECT_EQ(work(), other.get());
}

TEST(Video, AWrittenClipReadsBack) {
  for (const auto& [count, fps] : {std::pair{1, 16.0}, {12, 16}, {7, 30'000 / 1001.0}, {3, 0.4}, {5, 240}}) {
    SCOPED_TRACE(fps);
    std::vector<Array> frames(count);
    for (int i = 0; i < count; ++i) frames[i] = scene(i);
    const std::string bytes = written(stack(frames), fps);
    EXPECT_LT(bytes.find("moov"), bytes.find("mdat"));
    EXPECT_TRUE(bytes.contains(std::string_view("nclx\0\1\0\1\0\1\0", 11)));  // BT.709, in the limited range
    EXPECT_NEAR(inspect_video(bytes, "clip").rate(), fps, 1e-6);
    EXPECT_LT(difference(whole_clip(bytes, fps), stack(frames)), 1.5);
  }
}

TEST(Video, SizesThatH264LacksAreWrittenLarger) {
  const auto rewritten = [](const Array& levels, ImageSize size) {
    const std::string bytes = written(stack(std::array{levels}), 16);
    EXPECT_EQ(inspect_video(bytes, "clip").size, size);
    return whole_clip(bytes, 16, {size.height, size.width}).row(0);
  };
  EXPECT_LT(difference(rewritten(scene(0, 16, 16), {16, 16}), scene(0, 16, 16)), 3);
  EXPECT_LT(difference(rewritten(scene(0, 35, 51), {36, 52}), scene(0, 36, 52)), 3);
  EXPECT_LT(difference(rewritten(scene(0, 8, 12), {16, 24}), scene(0, 16, 24)), 5);
  EXPECT_LT(difference(rewritten(scene(0, 1, 1), {16, 16}), as_framed_image(scene(0, 1, 1), {16, 16})), 1.5);
}

TEST(Video, AClipThatCannotBeWrittenLeavesNoFile) {
  const TempFolder folder;
  EXPECT_TRUE(refuses([&] { write_video(folder / "a.mp4", Array(DType::F32, {1, 16, 16, 3}), 0); },
                      {"a.mp4", "0.01 to 1000"}));
  EXPECT_TRUE(refuses([&] { write_video(folder / "a.mp4", Array(DType::F32, {1, 1, 40'000, 3}), 16); },
                      {"4096 x 2304"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace brume::testing
