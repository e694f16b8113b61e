#include <gmock/gmock.h>

#include <atomic>
#include <ranges>

#include "data/source.h"
#include "data/videos.h"
#include "data/workers.h"
#include "formats/records/array_record.h"
#include "formats/records/record_tensors.h"
#include "formats/records/tfrecord.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using enum Options::DatasetType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr Index kSamples = 23;
constexpr std::array kFiles{"still.png", "5.mp4", "12.mp4", "wide.mp4", "20.mp4"};
constexpr std::array<Index, 5> kLengths{1, 5, 9, 17, 17};

Index length_of(const Item& item) { return kLengths[std::stoi(item.caption) % kLengths.size()]; }

// Stills and videos, captioned by their numbers, in each kind of source.
class ClipFeeds : public ::testing::TestWithParam<Options::DatasetType> {
 protected:
  ClipFeeds() {
    write_image(folder_ / "still.png", Array(DType::F32, {32, 32, 3}));
    for (const Index frames : {3, 5, 12, 20}) write_ramp(folder_ / std::format("{}.mp4", frames), frames);
    write_ramp(folder_ / "wide.mp4", 17, 16, {32, 64});
    options_.output_dir = folder_ / "runs";
    options_.dataset_type = GetParam();
    options_.train_data_dir = folder_ / "data";
    write_dataset();
  }

  void write_dataset(const std::map<Index, std::string>& replaced = {}) {
    const Path data = folder_ / "data";
    std::filesystem::remove_all(data);
    std::unique_ptr<RecordWriter> records;
    if (GetParam() == TfRecord) records = create_tfrecord(data / "all");
    if (GetParam() == Grain) records = create_array_record(data / "all");
    std::string table;
    for (Index i = 0; i < kSamples; ++i) {
      const Path file = folder_ / (replaced.contains(i) ? replaced.at(i) : kFiles[i % kFiles.size()]);
      const std::string column = file.extension() == ".png" ? "image" : "video";
      if (records)
        records->add(
            serialize_example({.bytes = {{column, {read_file(file)}}, {"text", {std::to_string(i)}}}}));
      table += std::format(R"({{"{}": "{}", "text": "{}"}}{})", column, file.string(), i, '\n');
    }
    records ? records->finish()
            : write_file(data / (GetParam() == Folder ? "metadata.jsonl" : "all.jsonl"), table);
    if (GetParam() == Folder) write_file(data / "unlisted.png", "");
  }

  // A negative `end` counts epochs.
  std::vector<Step> run(Index first, Index end, const std::string& position = "") {
    Source source(options_, [] { return kRule; });
    source.report_skipped();
    const auto feed = source.feed(options_, batching_);
    if (end < 0) end = feed->steps_in(-end);
    feed->start(first, position, [&](Item& item) {
      if (item.caption == damaged_) fail<InputError>("{} is damaged.", item.source);
      ++prepared_;
      if (decodes_) item.tensors["pixels"] = item.decode(item.framing, item.frames).pixels;
    });
    std::vector<Step> steps;
    while (first + std::ssize(steps) < end) {
      std::optional<Step> step = feed->next();
      if (!step) break;
      EXPECT_EQ(std::ssize(step->items), batching_.rows);
      std::erase_if(step->items, std::mem_fn(&Item::is_padding));
      for (const Item& item : step->items) EXPECT_EQ(item.bucket(), step->bucket);
      steps.push_back(*std::move(step));
    }
    return steps;
  }

  static std::multiset<std::string> captions_of(std::span<const Step> steps) {
    std::multiset<std::string> captions;
    for (const Step& step : steps) captions.insert_range(std::views::transform(step.items, &Item::caption));
    return captions;
  }

  static std::multiset<std::string> all_but(const std::set<Index>& left_out = {}) {
    std::multiset<std::string> captions;
    for (Index i = 0; i < kSamples; ++i)
      if (!left_out.contains(i)) captions.insert(std::to_string(i));
    return captions;
  }

  static std::vector<std::string> described(std::span<const Step> steps) {
    std::vector<std::string> texts;
    for (const Step& step : steps) {
      std::string& text =
          texts.emplace_back(std::format("{} {}:", step.bucket.size.width, step.bucket.frames));
      for (const Item& item : step.items)
        text += std::format(" {} {} {};", item.caption, item.framing.crop, item.weight);
    }
    return texts;
  }

  TempFolder folder_;
  Options options_;
  Batching batching_{.rows = 3, .frame = {16, 24}, .unit = 2, .clips = kRule};
  bool decodes_ = false;
  std::string damaged_;
  std::atomic<Index> prepared_ = 0;
};

TEST_P(ClipFeeds, AnEpochHoldsEverySampleOnceAtItsOwnLength) {
  decodes_ = true;
  for (const bool buckets : {false, true}) {
    options_.aspect_buckets = buckets;
    const std::vector<Step> steps = run(0, -1);
    EXPECT_EQ(captions_of(steps), all_but());
    std::set<ImageSize> sizes;
    for (const Step& step : steps) {
      sizes.insert(step.bucket.size);
      for (const Item& item : step.items) {
        const Array& pixels = item.tensors.at("pixels");
        EXPECT_EQ(pixels.shape(), shape_of_pixels(item.framing, length_of(item)));
        EXPECT_TRUE(item.frames == 1 || ramp_frames(pixels).back() == item.frames - 1);
        EXPECT_DOUBLE_EQ(item.weight * static_cast<double>(step.items.size()), 3);
      }
    }
    EXPECT_EQ(sizes.size(), buckets ? 2 : 1);
  }
}

TEST_P(ClipFeeds, ShortenedVideosAreReportedOnce) {
  write_dataset({{2, "5.mp4"}, {7, "5.mp4"}, {12, "5.mp4"}, {17, "5.mp4"}});
  const std::string log = logged_by([&] { run(0, -3); });
  const std::string_view line =
      "has 12 frames at 16 fps (0.75 s); 17 frames at 16 fps need 1.1 s, so it trains as 9.";
  EXPECT_THAT(log, HasSubstr(line));
  EXPECT_EQ(log.find(line), log.rfind(line));
  EXPECT_THAT(
      log,
      HasSubstr("has 20 frames at 16 fps (1.2 s); 17 frames at 16 fps need 1.1 s, so the rest is cut off."));
}

TEST_P(ClipFeeds, BadVideosAreLeftOut) {
  write_dataset({{4, "3.mp4"}});
  damaged_ = "3";
  options_.skip_bad_samples = GetParam() == Folder;
  const std::string log = logged_by([&] {
    batching_.one_epoch = true;
    EXPECT_EQ(captions_of(run(0, 100)), all_but({3, 4}));
  });
  EXPECT_THAT(log, HasSubstr("has 3 frames at 16 fps (0.19 s); 5 frames at 16 fps need 0.31 s"));
  EXPECT_THAT(log, HasSubstr("is damaged"));
}

TEST_P(ClipFeeds, ResumesExactly) {
  damaged_ = "8";
  for (const Index hosts : {1, 2}) {
    options_.aspect_buckets = hosts > 1;
    options_.data_host_count = hosts;
    options_.transform_images_num_proc = 3;
    const std::vector<Step> whole = run(0, 20);
    options_.transform_images_num_proc = 1;
    for (Index step = 1; step < 15; step += 3)
      EXPECT_EQ(described(run(step, step + 5, whole[step - 1].position())),
                described(std::span(whole).subspan(step, 5)))
          << step;
  }
}

TEST_P(ClipFeeds, HostsRunTheSameBuckets) {
  options_.data_host_count = 2;
  std::array<std::vector<Extent>, 2> buckets;
  std::set<std::string> captions;
  for (const Index host : {0, 1}) {
    options_.data_host_index = host;
    for (const Step& step : run(0, 40)) {
      buckets[host].push_back(step.bucket);
      for (const Item& item : step.items) {
        captions.insert(item.caption);
        EXPECT_LE(item.frames, length_of(item));
      }
    }
  }
  EXPECT_EQ(buckets[0], buckets[1]);
  EXPECT_EQ(std::set(std::from_range, buckets[0]).size(), 4);
  EXPECT_EQ(captions.size(), kSamples);
}

TEST_P(ClipFeeds, OneEpochGivesEverySampleOnceWithItsContent) {
  batching_.one_epoch = true;
  for (const Index hosts : {1, 3}) {
    options_.data_host_count = hosts;
    std::vector<Step> steps;
    prepared_ = 0;
    for (options_.data_host_index = 0; options_.data_host_index < hosts; ++options_.data_host_index)
      steps.append_range(run(0, 100));
    EXPECT_EQ(captions_of(steps), all_but());
    EXPECT_EQ(prepared_, kSamples);
    for (const Step& step : steps) {
      for (const Item& item : step.items) {
        const std::string bytes = read_file(folder_ / kFiles[std::stoi(item.caption) % kFiles.size()]);
        EXPECT_EQ(item.content, PictureFiles{.image = bytes}.digest());
      }
    }
  }
}

TEST_P(ClipFeeds, FewClipsAreDecodedAhead) {
  options_.transform_images_num_proc = 16;
  batching_ = {.frame = {720, 1280}, .clips = ClipRule{.longest = 81}};
  run(0, 1);
  EXPECT_LE(prepared_, 8);
}

TEST_P(ClipFeeds, APictureModelIsToldOfTheVideos) {
  std::map<Index, std::string> videos;
  for (Index i = 0; i < kSamples; ++i) videos[i] = "5.mp4";
  write_dataset(videos);
  const auto train = [&] {
    Source source(options_);
    const auto feed = source.feed(options_, {.frame = {16, 16}});
    feed->start(0, "", [](Item& item) { item.decode(item.framing, item.frames); });
    std::ignore = feed->next();
  };
  EXPECT_TRUE(refuses(train, {"video", "still pictures"}));
}

INSTANTIATE_TEST_SUITE_P(Sources, ClipFeeds, ::testing::Values(Folder, Hf, Tf, TfRecord, Grain));

TEST(EncodedClips, AreGroupedByTheLengthThatTheModelMeasures) {
  const TempFolder folder;
  Options options;
  options.output_dir = folder.path();
  options.train_data_dir = fixture("pusa");
  Source source(options, []() -> std::optional<ClipRule> { fail("Encodings need no model."); });
  EXPECT_TRUE(source.may_hold_encodings());
  const auto measure = [](Item& item) {
    item.framing = {16, 32};
    item.frames = (4 * RecordTensors(*item.features).at("latents", 4).shape()[1]) - 3;
  };
  for (const Index hosts : {1, 2}) {
    options.data_host_count = hosts;
    const auto feed =
        source.feed(options, {.rows = 2, .frame = {16, 32}, .clips = kRule, .measure = measure});
    feed->start(0, "", [](Item& /*item*/) {});
    std::set<Index> lengths;
    for (Index number = 0; number < 12; ++number) {
      const Step step = feed->next().value_or(Step{});
      lengths.insert(step.bucket.frames);
      for (const Item& item : step.items) EXPECT_TRUE(item.is_padding() || item.bucket() == step.bucket);
    }
    EXPECT_THAT(lengths, ElementsAre(5, 9));
  }

  options.data_host_count = 1;
  const auto feed = source.feed(options, {.rows = 3, .one_epoch = true});
  feed->start(0, "", [](Item& /*item*/) {});
  const Step all = feed->next().value_or(Step{});
  EXPECT_EQ(all.items.at(1).content, digest_of(all.items.at(1).serialized));
  EXPECT_NE(all.items.at(1).content, all.items.at(0).content);
  EXPECT_TRUE(all.items.at(2).is_padding());
  EXPECT_FALSE(feed->next());
}

// Each record claims a quarter of what may wait, without taking that memory.
TEST(EncodedClips, ShortBatchesMakeRoomAndResumeExactly) {
  const TempFolder folder;
  Options options;
  options.output_dir = folder / "runs";
  options.train_data_dir = folder / "all.tfrec";
  const auto writer = create_tfrecord(*options.train_data_dir);
  for (Index i = 0; i < 60; ++i)
    writer->add(serialize_example({.bytes = {{"caption", {std::to_string(i)}}}}));
  writer->finish();
  const auto measure = [](Item& item) {
    item.frames = length_of(item);
    item.tensors["mean"] = Array(TensorType{DType::U8, {(kMostQueuedBytes / 4) - 1000}}, nullptr);
  };
  const auto run = [&](Index first, const std::string& position) {
    const auto feed =
        Source(options).feed(options, {.rows = 4, .clips = kRule, .measure = measure, .one_epoch = true});
    feed->start(first, position, [](Item& /*item*/) {});
    std::pair<std::vector<std::string>, std::vector<std::string>> captions_and_positions;
    auto& [captions, positions] = captions_and_positions;
    while (const std::optional<Step> step = feed->next()) {
      captions.push_back(std::format("{}", std::views::transform(step->items, &Item::caption)));
      positions.push_back(step->position());
    }
    return captions_and_positions;
  };
  const auto [whole, positions] = run(0, "");
  EXPECT_GT(whole.size(), 20);  // where 15 would do
  for (Index step = 1; step < std::ssize(whole); ++step)
    EXPECT_THAT(run(step, positions[step - 1]).first,
                ::testing::ElementsAreArray(std::span(whole).subspan(step)));
}

}  // namespace
}  // namespace brume::testing
