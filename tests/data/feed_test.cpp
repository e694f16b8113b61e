#include <gmock/gmock.h>

#include <ranges>
#include <set>

#include "data/bad_samples.h"
#include "data/source.h"
#include "data/stream_position.h"
#include "formats/records/array_record.h"
#include "formats/records/tfrecord.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using enum Options::DatasetType;
using Captions = std::vector<std::string>;

constexpr Index kSamples = 90;

// The same pictures, captioned by their numbers, as a folder, as tables and as records.
class Feeds : public ::testing::TestWithParam<Options::DatasetType> {
 protected:
  Feeds() {
    for (Index shape = 0; shape < 3; ++shape)
      write_image(folder_ / std::format("{}.png", shape), Array(DType::F32, {16, 8 << shape, 3}));
    options_.resolution = 16;
    options_.output_dir = folder_ / "runs";
    options_.dataset_type = GetParam();
    options_.train_data_dir = folder_ / "data";
    write_dataset();
  }

  // In two files of unequal length.
  void write_dataset(const std::set<Index>& bad = {}) {
    const Path data = folder_ / "data";
    std::filesystem::remove_all(data);
    for (const auto& [first, end] : {std::pair<Index, Index>{0, 25}, {25, kSamples}}) {
      const Path file = data / std::format("part-{}", first);
      std::unique_ptr<RecordWriter> records;
      if (GetParam() == TfRecord) records = create_tfrecord(file);
      if (GetParam() == Grain) records = create_array_record(file);
      std::string table;
      for (Index i = first; i < end; ++i) {
        const Path picture = folder_ / (bad.contains(i) ? "bad.png" : std::format("{}.png", i % 7 % 3));
        if (bad.contains(i)) write_file(picture, "not a picture");
        if (records)
          records->add(
              serialize_example({.bytes = {{"image", {read_file(picture)}}, {"text", {std::to_string(i)}}}}));
        table += std::format(R"({{"image": "{}", "text": "{}"}}{})", picture.string(), i, '\n');
      }
      if (records) records->finish();
      if (GetParam() == Hf || GetParam() == Tf) write_file(file.string() + ".jsonl", table);
    }
  }

  struct Seen {
    std::vector<std::string> steps;  // all that tells one from another
    std::vector<Extent> buckets;
    std::vector<std::string> positions;
    Captions captions;
  };

  Seen run(Index first, Index end, Index rows = 4, const std::string& position = "") {
    Source source(options_);
    const auto feed = source.feed(options_, {.rows = rows, .frame = {16, 16}});
    if (end < 0) end = feed->steps_in(-end);
    feed->start(first, position,
                [](Item& item) { item.tensors["pixels"] = item.decode(item.framing, item.frames).pixels; });
    Seen seen;
    for (Index number = first; number < end; ++number) {
      const Step step = feed->next().value_or(Step{});
      EXPECT_EQ(std::ssize(step.items), rows);
      std::string& text = seen.steps.emplace_back();
      for (const Item& item : step.items | std::views::filter(std::not_fn(&Item::is_padding))) {
        EXPECT_EQ(item.tensors.at("pixels").shape(),
                  (Shape{step.bucket.size.height, step.bucket.size.width, 3}));
        text += std::format("{} {} {} {}; ", item.caption, item.framing.crop, item.framing.flip, item.weight);
        seen.captions.push_back(item.caption);
      }
      seen.buckets.push_back(step.bucket);
      seen.positions.push_back(step.position());
    }
    return seen;
  }

  static Captions numbers(Index count) {
    return {std::from_range, std::views::iota(Index{0}, count) |
                                 std::views::transform([](Index i) { return std::to_string(i); })};
  }

  TempFolder folder_;
  Options options_;
};

TEST_P(Feeds, AnEpochHoldsEverySampleOnce) {
  for (const bool buckets : {false, true}) {
    options_.aspect_buckets = buckets;
    const Captions seen = run(0, -2, buckets ? 4 : 3).captions;
    ASSERT_EQ(std::ssize(seen), 2 * kSamples);
    const Captions first(seen.begin(), seen.begin() + kSamples);
    const Captions second(seen.begin() + kSamples, seen.end());
    EXPECT_THAT(first, ::testing::UnorderedElementsAreArray(numbers(kSamples)));
    EXPECT_THAT(second, ::testing::UnorderedElementsAreArray(first));
    EXPECT_NE(first, second);
  }
}

TEST_P(Feeds, KeepsTheFilesOrderAndTheirFirstSamplesIfAsked) {
  options_.max_train_samples = 30;
  EXPECT_THAT(run(0, -1, 3).captions, ::testing::UnorderedElementsAreArray(numbers(30)));
  options_.enable_data_shuffling = false;
  EXPECT_EQ(run(0, -1, 3).captions, numbers(30));
}

TEST_P(Feeds, ResumesExactlyAfterAnyStepWithAnyNumberOfWorkers) {
  write_dataset({7, 50});
  options_.random_flip = true;
  for (const auto& [buckets, hosts] : {std::pair{false, 1}, {true, 1}, {true, 2}}) {
    options_.aspect_buckets = buckets;
    options_.data_host_count = hosts;
    options_.transform_images_num_proc = 3;
    const Seen whole = run(0, 56);
    options_.transform_images_num_proc = 1;
    for (Index step = 1; step < 48; step += 5) {
      const auto expected = std::span(whole.steps).subspan(step, 8);
      EXPECT_THAT(run(step, step + 8, 4, whole.positions[step - 1]).steps,
                  ::testing::ElementsAreArray(expected))
          << step;
    }
  }
}

TEST_P(Feeds, JoinedPositionsResumeEachShareOrElseTheEpoch) {
  options_.data_host_count = 3;
  std::vector<Seen> shares;
  std::vector<std::string> positions;
  for (Index& host = options_.data_host_index; host < 3; ++host)
    positions.push_back(shares.emplace_back(run(0, 16, 3)).positions[13]);  // in the second epoch
  const std::string joined = join_positions(positions);
  for (Index& host = options_.data_host_index = 0; host < 3; ++host)
    EXPECT_THAT(run(14, 16, 3, joined).steps,
                ::testing::ElementsAreArray(std::span(shares[host].steps).last(2)));

  if (GetParam() == Tf) return;  // it is copied, and then needs no position
  options_.data_host_count = 1;
  options_.data_host_index = 0;
  const Seen alone = run(14, 44, 3, joined);
  EXPECT_THAT(alone.captions, ::testing::UnorderedElementsAreArray(numbers(kSamples)));
  EXPECT_EQ(StreamPosition::all_from_text(alone.positions[0])[0].tally.epoch, 1);
  EXPECT_EQ(join_positions({"", ""}), "");
  EXPECT_EQ(join_positions({positions[0]}), positions[0]);
}

TEST_P(Feeds, HostsShareTheSamplesAndStayInStep) {
  options_.data_host_count = 5;
  std::map<std::string, std::set<Index>> hosts_of;
  for (Index host = 0; host < 5; ++host) {
    options_.data_host_index = host;
    const Captions seen = run(0, -1, 2).captions;
    for (const std::string& caption : seen) hosts_of[caption].insert(host);
  }
  EXPECT_EQ(std::ssize(hosts_of), kSamples);
  for (const auto& [caption, hosts] : hosts_of) EXPECT_EQ(hosts.size(), 1) << caption;

  options_.aspect_buckets = true;
  const std::vector<Extent> buckets = run(0, 40, 2).buckets;
  EXPECT_EQ(std::set(std::from_range, buckets).size(), 3);
  options_.data_host_index = 0;
  EXPECT_EQ(run(0, 40, 2).buckets, buckets);
}

TEST_P(Feeds, AHostWithoutAShareStillHasBatches) {
  options_.data_host_count = 200;
  for (const Index host : {0, 101, 199}) {
    options_.data_host_index = host;
    EXPECT_EQ(run(0, 3, 2).captions.size(), 6);
  }
}

TEST_P(Feeds, BadRecordsAreSkippedUpToAShare) {
  options_.enable_data_shuffling = false;
  write_dataset({0, 3});
  EXPECT_THAT(run(0, 1).captions, ::testing::ElementsAre("1", "2", "4", "5"));
  write_dataset({30, 31, 32, 33, 34, 35});
  EXPECT_TRUE(refuses([&] { run(0, 20); }, {"max_bad_share", "part-25"}));
  options_.max_bad_share = 0.2;
  EXPECT_EQ(run(0, 20).captions.size(), 80);
}

TEST(BadSamples, AnUnluckyShuffleDoesNotStopTheRun) {
  BadSamples samples(0.05);
  for (Index epoch = 0; epoch < 3; ++epoch)  // the later ones start with all theirs
    for (Index i = 0; i < 200; ++i)
      EXPECT_NO_THROW(samples.add(epoch, (epoch == 0 ? i % 25 == 0 : i < 5) ? "bad" : ""));
}

INSTANTIATE_TEST_SUITE_P(Sources, Feeds, ::testing::Values(Hf, Tf, TfRecord, Grain));

}  // namespace
}  // namespace brume::testing
