#include "data/census.h"

#include <algorithm>
#include <chrono>

#include "data/bad_samples.h"
#include "data/buckets.h"
#include "data/data_files.h"
#include "data/record_loader.h"
#include "data/workers.h"

namespace brume {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Index kMostRecords = 256;
constexpr Index kMostFiles = 8;
constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(8);

// A record names its picture by the text of that one's digest.
Digest as_records_have_it(const Digest& picture) { return digest_of(picture.text()); }

// A stream's items have their digests only when it is read for one epoch.
Batching with_digests(Batching batching) {
  batching.one_epoch = true;
  return batching;
}

class StreamCensus {
 public:
  StreamCensus(const std::shared_ptr<const Stream>& stream, const Options& options, const Batching& batching,
               const Prepare& prepare)
      : loader_(stream, options, with_digests(batching)),
        prepare_(&prepare),
        workers_(options.transform_images_num_proc) {}

  // Reads at least one record. Gives the number that the shard has, if that came to light.
  std::optional<Index> read(const Shard& shard, Index most, Clock::time_point deadline) {
    const std::unique_ptr<RecordReader> reader = shard.open(0);
    for (Index read = 0, held = 0; read == 0 || (read < most && Clock::now() < deadline); ++read) {
      std::optional<Record> record = reader->next();
      if (!record) return held;
      held += record->lost;
      ++records;
      bytes += record->size();
      if (workers_.is_busy()) collect();
      workers_.push([this, file = shard.file, record = *std::move(record)] mutable {
        return examine(std::move(record), file);
      });
    }
    return reader->count();
  }

  Census finish() {
    while (!workers_.empty()) collect();
    return std::move(census_);
  }

  Index records = 0;
  Index bytes = 0;  // that they hold themselves

 private:
  struct Examined {
    Census::Entry entry;
    std::string problem;
    Index samples = 1;
  };

  [[nodiscard]] Examined examine(Record record, const std::string& file) const {
    Examined examined{.samples = record.lost};
    examined.problem = problem_of([&] {
      Item item = loader_.load({.record = std::move(record)}, file).item;
      (*prepare_)(item);
      const bool is_encoded = item.features != nullptr;
      examined.entry = {
          item.source,   item.caption,  is_encoded ? item.content : as_records_have_it(item.content),
          item.original, item.bucket(), is_encoded};
    });
    return examined;
  }

  void collect() {
    Examined examined = workers_.pop();
    if (examined.problem.empty()) {
      census_.entries.push_back(std::move(examined.entry));
      return;
    }
    census_.bad += examined.samples;
    census_.problems.push_back(std::move(examined.problem));
  }

  RecordLoader loader_;
  const Prepare* prepare_;
  Census census_;
  Workers<Examined> workers_;  // last, since they use the rest
};

}  // namespace

Census take_census(const Dataset& dataset, const Options& options, const Batching& batching, Index most) {
  const Buckets buckets(options, batching);
  const Index count = std::min(most, dataset.size());
  Census census{.entries = std::vector<Census::Entry>(count), .samples = count, .likely_samples = count};
  in_parallel(count, options.transform_images_num_proc, [&](Index i) {
    Sample sample = dataset.sample(i);
    const ImageSize size = sample.size.value_or(batching.frame);
    census.entries[i] = {std::move(sample.source),
                         std::move(sample.caption),
                         as_records_have_it(sample.content),
                         size,
                         {buckets.nearest(size), sample.frames}};
  });
  return census;
}

Census take_census(const std::shared_ptr<const Stream>& stream, const Options& options,
                   const Batching& batching, const Prepare& prepare, std::optional<Index> first) {
  const std::vector<Shard> shards = stream->share(0, 1, /*shuffled=*/!first);
  const Index files = first ? std::ssize(shards) : std::min(std::ssize(shards), kMostFiles);
  const Index most = std::min(first.value_or(kMostRecords), kMostRecords);
  const Clock::time_point start = Clock::now();

  StreamCensus reading(stream, options, batching, prepare);
  Index counted = 0;  // files...
  Index held = 0;     // ...and their records
  for (Index i = 0; i < files && reading.records < most && (i == 0 || Clock::now() < start + kPatience);
       ++i) {
    const Index sharers = first ? 1 : files - i;  // of the records and the time that are left
    const std::optional<Index> count =
        reading.read(shards[i * std::ssize(shards) / files], (most - reading.records) / sharers,
                     Clock::now() + ((start + kPatience - Clock::now()) / sharers));
    counted += count ? 1 : 0;
    held += count.value_or(0);
  }

  Census census = reading.finish();
  Index likely = counted > 0 ? held * std::ssize(shards) / counted : 0;
  if (counted == std::ssize(shards)) {
    census.samples = std::min(held, first.value_or(held));
  } else if (reading.records == first) {
    likely = census.samples = *first;
  } else if (reading.bytes > 0) {
    likely = std::max(bytes_of(stream->files()) / ceil_div(reading.bytes, reading.records), reading.records);
  }
  census.likely_samples = std::min(likely, first.value_or(likely));
  return census;
}

}  // namespace brume
