#include "data/stream_feed.h"

#include <ranges>

#include "base/log.h"
#include "data/record_loader.h"
#include "data/schedule.h"
#include "data/stream_position.h"
#include "data/workers.h"

namespace brume {
namespace {

using Group = Grouper<Loaded>::Group;

class StreamFeed final : public Feed {
 public:
  StreamFeed(std::shared_ptr<const Stream> stream, const Cache& cache, const Options& options,
             const Batching& batching)
      : stream_(std::move(stream)),
        counts_(cache / "counts"),
        options_(options),
        batching_(batching),
        loader_(stream_, options, batching),
        records_(own_records()) {}

  // Counting may read the whole stream, so a resumed run takes the answer from the cache.
  Index steps_in(Index epochs) override {
    Digest key = digest_of(std::format("{} {} {}", identity_, epochs, batch_)).with(buckets_.digest());
    for (const FileInfo& file : stream_->files().files) key = key.with(file.version);
    if (const std::optional<Arrays> known = counts_.find(key)) return known->at("steps").values<Index>()[0];
    log::info("Counting the records, for num_train_epochs. max_train_steps would start at once.");
    const Index steps = count_steps(epochs);
    counts_.store(key, {{"steps", Array::scalar(steps)}});
    return steps;
  }

  void start(Index first_step, const std::string& position, Prepare prepare) override {
    step_ = first_step;
    prepare_ = std::move(prepare);
    if (buckets_.are_several() && hosts_ > 1 && !batching_.one_epoch) make_schedule();
    if (position.empty() && first_step > 0)
      log::warn("The checkpoint has no position in the data, which starts over.");
    if (!position.empty()) resume(StreamPosition::all_from_text(position));
  }

  std::optional<Step> next() override {
    std::optional<Group> group;
    while (!group || (group->members.empty() && !schedule_)) {
      group = schedule_ ? scheduled_group(*schedule_) : next_group();
      if (!group) return std::nullopt;
      finish(group->members);
    }
    ++step_;
    Step step{.bucket = group->bucket, .position = [saved = position()] { return saved.to_text(); }};
    for (Loaded& loaded : group->members) {
      step.items.push_back(std::move(loaded.item));
      if (hosts_ == 1)
        step.items.back().weight = static_cast<double>(batch_) / static_cast<double>(group->members.size());
    }
    step.items.resize(batch_, Item::padding());
    return step;
  }

 private:
  void resume(const std::vector<StreamPosition>& shares) {
    if (const auto own = std::ranges::find(shares, identity_, &StreamPosition::stream); own != shares.end()) {
      records_.resume(own->records);
      bad_.tally = own->tally;
      return;
    }
    // Reading runs ahead, so the epoch in training is that of the first record that is due.
    const Index epoch = std::ranges::min(std::views::transform(shares, [](const StreamPosition& share) {
      const RecordSequence::Position& at = share.records;
      return (at.due.empty() ? at.cursor.turn : at.due.front().turn).epoch;
    }));
    if (shares[0].stream == identity(std::ssize(shares), 0)) {
      if (options_.data_host_index == 0) {
        log::warn("The data was divided into {} shares and now into {}, so epoch {} starts over.",
                  shares.size(), hosts_, epoch + 1);
      }
      records_.resume({.cursor = {.turn = {epoch, 0}}});
    } else {
      log::warn("The dataset's files or their order have changed, so a new epoch starts.");
      records_.resume({.cursor = {.turn = {epoch + 1, 0}}});
    }
  }

  [[nodiscard]] Index count_steps(Index epochs) const {
    if (!groups_by_itself()) {
      Index longest = 1;  // of the shares
      for (Index host = 0; host < hosts_; ++host) longest = std::max(longest, count_records(host));
      return ceil_div(epochs * longest, batch_);
    }
    std::map<Extent, Index> counts;
    scan(stream_->share(0, 1, /*shuffled=*/false), limit_of(0),
         [&](const Item& item) { ++counts[item.bucket()]; });
    Index steps = 0;
    for (const Index count : std::views::values(counts)) steps += ceil_div(count, batch_);
    return epochs * std::max<Index>(steps, 1);
  }

  // Videos and stills often lie in different files, so clips are sampled from all over the stream.
  void make_schedule() {
    constexpr Index kRecordsToScheduleBy = 64;
    constexpr Index kPlacesSampled = 16;
    Index parts = 1;
    if (batching_.clips && !stream_->is_indexed())
      parts = options_.max_train_samples ? hosts_ : kPlacesSampled;
    std::vector<Extent> seen;
    const auto note = [&](const Item& item) {
      if (item.features && !batching_.clips) {
        fail<InputError>(
            "Hosts cannot keep to the same bucket with encoded records, which cannot be cropped. Train on "
            "the images, or preprocess without aspect_buckets.");
      }
      seen.push_back(item.bucket());
    };
    for (Index part = 0; part < parts; ++part) {
      const Index most =
          parts == hosts_ ? limit_of(part).value_or(kRecordsToScheduleBy) : kRecordsToScheduleBy;
      scan(stream_->share(part, parts, /*shuffled=*/batching_.clips.has_value()),
           std::min(most, ceil_div(kRecordsToScheduleBy, parts)), note);
    }
    if (seen.empty()) seen.push_back({batching_.frame});
    schedule_.emplace(std::move(seen), options_.seed);
  }

  [[nodiscard]] bool groups_by_itself() const { return buckets_.are_several() && hosts_ == 1; }

  [[nodiscard]] RecordSequence own_records() const {
    const bool shuffled = options_.enable_data_shuffling;
    RecordSequence::Settings settings{.one_epoch = batching_.one_epoch};
    if (!stream_->is_indexed() && shuffled) {
      settings.most_window = options_.shuffle_buffer_size;
      settings.least_window = std::min(std::max<Index>(10 * batch_, 32), settings.most_window);
    }
    if (batching_.clips) settings.most_bytes = kMostQueuedBytes / 2;  // one is read while another is dealt
    settings.shuffling = {static_cast<std::uint64_t>(options_.seed + options_.data_host_index), shuffled};
    settings.limit = limit_of(options_.data_host_index);
    std::vector<Shard> shards = stream_->share(options_.data_host_index, hosts_, shuffled);
    // With fewer records than hosts, those that get none take them all.
    if (hosts_ > 1 && !batching_.one_epoch && !RecordSequence(shards, {.one_epoch = true}).next())
      shards = stream_->share(0, 1, shuffled);
    return {std::move(shards), settings};
  }

  [[nodiscard]] std::string identity(Index hosts, Index host) const {
    Digest digest = digest_of(std::format("{} {} {} {} {}", options_.seed, options_.enable_data_shuffling,
                                          hosts, host, options_.max_train_samples.value_or(0)));
    for (const FileInfo& file : stream_->files().files)  // so that a dataset may be moved
      digest = digest.with(std::format("{} {}", Path(file.address).filename().string(), file.size));
    return digest.text();
  }

  [[nodiscard]] std::optional<Index> limit_of(Index host) const {
    if (stream_->is_indexed() || !options_.max_train_samples) return std::nullopt;
    return std::max<Index>(ceil_div(*options_.max_train_samples - host, hosts_), batching_.one_epoch ? 0 : 1);
  }

  [[nodiscard]] Index count_records(Index host) const {
    const Index limit = limit_of(host).value_or(std::numeric_limits<Index>::max());
    Index count = 0;
    for (const Shard& shard : stream_->share(host, hosts_, /*shuffled=*/false)) {
      if (count >= limit) break;
      const std::unique_ptr<RecordReader> reader = shard.open(0);
      const std::optional<Index> known = reader->count();
      count += known.value_or(0);
      while (!known && count < limit && reader->next()) ++count;
    }
    return std::min(count, limit);
  }

  // Visits the first good records, without preparing them.
  void scan(std::vector<Shard> shards, std::optional<Index> limit,
            const std::function<void(const Item&)>& visit) const {
    RecordSequence all(std::move(shards), {.limit = limit, .one_epoch = true});
    while (std::optional<DrawnRecord> drawn = all.next()) {
      Loaded loaded;
      if (problem_of([&] { loaded = load(*std::move(drawn), all); }).empty()) visit(loaded.item);
    }
  }

  [[nodiscard]] Loaded load(DrawnRecord drawn, const RecordSequence& sequence) const {
    const std::string& file = sequence.shard(drawn.ticket.shard).file;
    return loader_.load(std::move(drawn), file);
  }

  // Decoded clips are too large to wait for a batch, so finish() prepares them.
  void top_up() {
    while (!workers_.is_busy()) {
      std::optional<DrawnRecord> drawn = records_.next();
      if (!drawn) return;
      loading_.push_back(drawn->ticket);
      workers_.push([this, drawn = *std::move(drawn)] mutable {
        Loaded loaded{.ticket = drawn.ticket, .samples = drawn.record.lost};
        std::string problem = problem_of([&] {
          loaded = load(std::move(drawn), records_);
          if (schedule_ && loaded.item.features && !batching_.clips)
            fail<InputError>("{} holds encodings, among records of images.", loaded.item.source);
          if (schedule_) loader_.cut(loaded, schedule_->nearest(loaded.item));
          loaded.is_prepared = !batching_.clips || loaded.item.features;
          if (loaded.is_prepared) prepare_(loaded.item);
        });
        loaded.problem = std::move(problem);
        return loaded;
      });
    }
  }

  Loaded& upcoming() {
    if (!upcoming_) upcoming_ = workers_.pop();
    return *upcoming_;
  }

  // Nothing if the next record is bad.
  std::optional<Loaded> take() {
    Loaded loaded = std::move(upcoming());
    upcoming_.reset();
    loading_.pop_front();
    bad_.add(loaded.ticket.turn.epoch, loaded.problem, loaded.samples);
    return loaded.problem.empty() ? std::optional(std::move(loaded)) : std::nullopt;
  }

  // Whether a short batch must make room for the next record. Those that wait thus always fit, and none is
  // sent off early when a resumed run reads them again.
  bool is_crowded() {
    const std::vector<Group>& groups = grouper_.waiting();
    if (!batching_.clips || (groups.size() == 1 && groups[0].bucket == upcoming().item.bucket()))
      return false;
    Index bytes = upcoming().bytes;
    for (const Group& group : groups) bytes += bytes_of(group.members);
    return bytes > kMostQueuedBytes;
  }

  std::optional<Group> next_group() {
    while (true) {
      top_up();
      const bool has_short = !grouper_.waiting().empty();
      if (loading_.empty()) return has_short ? std::optional(grouper_.take_oldest()) : std::nullopt;
      const bool epoch_is_over = loading_.front().turn.epoch > bad_.tally.epoch;
      if (has_short && ((epoch_is_over && groups_by_itself()) || is_crowded())) return grouper_.take_oldest();
      std::optional<Loaded> loaded = take();
      if (!loaded) continue;
      const Extent bucket = loaded->item.bucket();
      if (auto full = grouper_.add(bucket, *std::move(loaded))) return full;
    }
  }

  Group scheduled_group(const Schedule& schedule) {
    const Extent bucket = schedule.at(step_);
    const auto fits = [&](const Loaded& loaded) { return loaded.item.bucket() == bucket; };
    const auto has_room = [&] {
      const Index size = std::ssize(pool_);
      return size < batch_ ||
             (size < (8 * batch_) + 32 && (!batching_.clips || bytes_of(pool_) < kMostQueuedBytes));
    };
    while (std::ranges::count_if(pool_, fits) < batch_ && has_room()) {
      top_up();
      if (std::optional<Loaded> loaded = take()) pool_.push_back(*std::move(loaded));
    }
    Group group{bucket, Schedule::take(pool_, bucket, batch_)};
    for (Loaded& loaded : group.members) loader_.cut(loaded, bucket);
    return group;
  }

  // Prepares those that are not yet, and drops any that prove bad.
  void finish(std::vector<Loaded>& members) {
    if (const Index left = std::ranges::count(members, false, &Loaded::is_prepared); left > 0) {
      const auto threads = static_cast<int>(std::min<Index>(left, options_.transform_images_num_proc));
      in_parallel(std::ssize(members), threads, [&](Index i) {
        if (!members[i].is_prepared) members[i].problem = problem_of([&] { prepare_(members[i].item); });
      });
    }
    for (const Loaded& loaded : members)
      loaded.problem.empty() ? report(loaded) : bad_.recount(loaded.problem);
    std::erase_if(members, [](const Loaded& loaded) { return !loaded.problem.empty(); });
  }

  void report(const Loaded& loaded) {
    if (!reported_epoch_) reported_epoch_ = loaded.ticket.turn.epoch;
    if (!report_ || !loaded.video || loaded.ticket.turn.epoch != reported_epoch_) return;
    const std::string news = report_->add(loaded.video_name, *loaded.video, loaded.item.frames);
    if (!news.empty()) log::warn("{}", news);
  }

  [[nodiscard]] StreamPosition position() const {
    std::vector<Ticket> unused(std::from_range, std::views::transform(pool_, &Loaded::ticket));
    for (const auto& group : grouper_.waiting())
      unused.append_range(std::views::transform(group.members, &Loaded::ticket));
    BadSamples::Tally tally = bad_.tally;
    for (Index* good : {&tally.in_epoch.good, &tally.in_run.good})  // they will be counted again
      *good -= std::min(std::ssize(unused), *good);
    unused.append_range(loading_);
    return {identity_, records_.position(std::move(unused)), tally};
  }

  std::shared_ptr<const Stream> stream_;
  Cache counts_;
  const Options& options_;
  Batching batching_;
  Index hosts_ = options_.data_host_count;
  Index batch_ = batching_.passes * batching_.rows;
  std::string identity_ = identity(hosts_, options_.data_host_index);
  RecordLoader loader_;
  const Buckets& buckets_ = loader_.buckets();
  Prepare prepare_;
  Index step_ = 0;

  RecordSequence records_;
  std::deque<Ticket> loading_;
  std::optional<Loaded> upcoming_;  // the first of those, once it has been looked at
  BadSamples bad_{options_.max_bad_share};
  std::optional<ClipReport> report_{buckets_.lengths()};
  std::optional<Index> reported_epoch_;
  Grouper<Loaded> grouper_{batch_};
  std::optional<Schedule> schedule_;  // these two take its place on several hosts
  std::vector<Loaded> pool_;
  Workers<Loaded> workers_{options_.transform_images_num_proc};  // last, since they use the rest
};

}  // namespace

std::unique_ptr<Feed> stream_feed(std::shared_ptr<const Stream> stream, const Cache& cache,
                                  const Options& options, const Batching& batching) {
  return std::make_unique<StreamFeed>(std::move(stream), cache, options, batching);
}

}  // namespace brume
