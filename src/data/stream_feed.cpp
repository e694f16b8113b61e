#include "data/stream_feed.h"

#include <ranges>

#include "base/log.h"
#include "base/random.h"
#include "data/augmentation.h"
#include "data/record_contents.h"
#include "data/stream_position.h"
#include "data/workers.h"

namespace brume {
namespace {

struct Loaded {
  Ticket ticket;
  Item item;
  std::string problem;
  Index samples = 1;  // that the problem cost
};

class StreamFeed final : public Feed {
 public:
  StreamFeed(std::shared_ptr<const Stream> stream, const Cache& cache, const Options& options,
             const Batching& batching)
      : stream_(std::move(stream)),
        counts_(cache / "counts"),
        options_(options),
        batching_(batching),
        buckets_(options.aspect_buckets ? Buckets(options.resolution, batching.unit)
                                        : Buckets(std::vector{batching.frame})),
        records_(own_records()) {}

  // Counting may read the whole stream, so a resumed run takes the answer from the cache.
  Index steps_in(Index epochs) override {
    Digest key = digest_of(std::format("{} {} {} {} {} {}", identity_, epochs, batch_,
                                       options_.aspect_buckets, options_.resolution, batching_.unit));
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
    if (options_.aspect_buckets && hosts_ > 1 && !batching_.one_epoch) make_schedule();
    if (position.empty() && first_step > 0)
      log::warn("The checkpoint has no position in the data, which starts over.");
    if (position.empty()) return;
    const StreamPosition saved = StreamPosition::from_text(position);
    if (saved.stream == identity_) {
      records_.resume(saved.records);
      bad_.tally = saved.tally;
    } else {
      log::warn("The dataset's files or their order have changed, so a new epoch starts.");
      records_.resume({.cursor = {.turn = {saved.records.cursor.turn.epoch + 1, 0}}});
    }
  }

  std::optional<Step> next() override {
    std::optional<Grouper<Loaded>::Group> group = schedule_.empty() ? next_group() : scheduled_group();
    if (!group) return std::nullopt;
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
  [[nodiscard]] Index count_steps(Index epochs) const {
    if (!groups_by_itself()) {
      Index longest = 1;  // of the shares
      for (Index host = 0; host < hosts_; ++host) longest = std::max(longest, count_records(host));
      return ceil_div(epochs * longest, batch_);
    }
    std::map<Extent, Index> counts;
    scan(limit_of(0), [&](const Item& item) { ++counts[item.bucket()]; });
    Index steps = 0;
    for (const Index count : std::views::values(counts)) steps += ceil_div(count, batch_);
    return epochs * std::max<Index>(steps, 1);
  }

  void make_schedule() {
    constexpr Index kRecordsToScheduleBy = 64;
    std::vector<ImageSize> shapes;
    scan(kRecordsToScheduleBy, [&](const Item& item) {
      if (item.features) {
        fail<InputError>(
            "Hosts cannot keep to the same bucket with encoded records, which cannot be cropped. Train on "
            "the images, or preprocess without aspect_buckets.");
      }
      shapes.push_back(item.bucket().size);
    });
    if (shapes.empty()) shapes.push_back(batching_.frame);
    buckets_ = Buckets(shapes);
    schedule_ = shapes;
  }

  [[nodiscard]] bool groups_by_itself() const { return options_.aspect_buckets && hosts_ == 1; }

  [[nodiscard]] RecordSequence own_records() const {
    const bool shuffled = options_.enable_data_shuffling;
    RecordSequence::Settings settings{.one_epoch = batching_.one_epoch};
    if (!stream_->is_indexed() && shuffled) {
      settings.most_window = options_.shuffle_buffer_size;
      settings.least_window = std::min(std::max<Index>(10 * batch_, 32), settings.most_window);
    }
    settings.shuffling = {static_cast<std::uint64_t>(options_.seed + options_.data_host_index), shuffled};
    settings.limit = limit_of(options_.data_host_index);
    std::vector<Shard> shards = stream_->share(options_.data_host_index, hosts_, shuffled);
    // With fewer records than hosts, those that get none take them all.
    if (hosts_ > 1 && !batching_.one_epoch && !RecordSequence(shards, {.one_epoch = true}).next())
      shards = stream_->share(0, 1, shuffled);
    return {std::move(shards), settings};
  }

  [[nodiscard]] std::string identity() const {
    Digest digest =
        digest_of(std::format("{} {} {} {} {}", options_.seed, options_.enable_data_shuffling, hosts_,
                              options_.data_host_index, options_.max_train_samples.value_or(0)));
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

  // Visits the first records of the whole stream, which every host finds alike.
  void scan(std::optional<Index> limit, const std::function<void(const Item&)>& visit) const {
    RecordSequence all(stream_->share(0, 1, /*shuffled=*/false), {.limit = limit, .one_epoch = true});
    while (std::optional<DrawnRecord> drawn = all.next()) {
      Item item;
      if (problem_of([&] { item = item_of(*std::move(drawn), all); }).empty()) visit(item);
    }
  }

  [[nodiscard]] Look look_at(const Ticket& ticket) const {
    return augmentation_.draw({ticket.turn.epoch, (ticket.turn.place * hosts_) + options_.data_host_index});
  }

  [[nodiscard]] Item item_of(DrawnRecord drawn, const RecordSequence& sequence) const {
    const Turn turn = drawn.ticket.turn;
    const auto contents = std::make_shared<const RecordContents>(
        std::move(drawn.record), sequence.shard(drawn.ticket.shard).file, *stream_, options_);
    const Record& record = contents->record();
    const Index choice =
        Random(options_.seed, "caption", turn.epoch, turn.place).below(std::ssize(record.captions));
    Item item{.source = record.where, .caption = record.captions[choice], .serialized = record.example};
    const Look look = look_at(drawn.ticket);
    if (const std::optional<ExampleView>& encodings = contents->encodings()) {
      item.features = {contents, &*encodings};
      if (batching_.measure) batching_.measure(item);
    } else {
      const PictureFiles files = contents->picture();
      item.original = inspect_image(files.image, files.name).size;
      item.decode = [contents, masked = options_.masked_loss](const Framing& framing, Index /*frames*/) {
        return contents->picture().decode(framing, masked);
      };
      Augmentation::frame(item, buckets_.nearest(item.original), look);
    }
    augmentation_.reword(item, look);
    return item;
  }

  void top_up() {
    while (!workers_.is_busy()) {
      std::optional<DrawnRecord> drawn = records_.next();
      if (!drawn) return;
      loading_.push_back(drawn->ticket);
      workers_.push([this, drawn = *std::move(drawn)] mutable {
        Loaded loaded{.ticket = drawn.ticket, .samples = drawn.record.lost};
        loaded.problem = problem_of([&] {
          loaded.item = item_of(std::move(drawn), records_);
          if (loaded.item.features && !schedule_.empty())
            fail<InputError>("{} holds encodings, among records of images.", loaded.item.source);
          prepare_(loaded.item);
        });
        return loaded;
      });
    }
  }

  // Nothing if the next record is bad.
  std::optional<Loaded> take() {
    Loaded loaded = workers_.pop();
    loading_.pop_front();
    bad_.add(loaded.ticket.turn.epoch, loaded.problem, loaded.samples);
    return loaded.problem.empty() ? std::optional(std::move(loaded)) : std::nullopt;
  }

  std::optional<Grouper<Loaded>::Group> next_group() {
    while (true) {
      top_up();
      const bool epoch_is_over = loading_.empty() || loading_.front().turn.epoch > bad_.tally.epoch;
      if (epoch_is_over && groups_by_itself() && !grouper_.waiting().empty()) return grouper_.take_oldest();
      if (loading_.empty()) return std::nullopt;
      std::optional<Loaded> loaded = take();
      if (!loaded) continue;
      const Extent bucket = loaded->item.bucket();
      if (auto full = grouper_.add(bucket, *std::move(loaded))) return full;
    }
  }

  // Hosts cannot wait for their own buckets to fill, since they must all run the same one. Each step's is
  // drawn from those of the first records, and a host that has too few of that shape crops the nearest to it.
  Grouper<Loaded>::Group scheduled_group() {
    const ImageSize bucket = schedule_[Random(options_.seed, "bucket", step_).below(std::ssize(schedule_))];
    const auto fits = [&](const Loaded& loaded) { return loaded.item.bucket().size == bucket; };
    while (std::ranges::count_if(pool_, fits) < batch_ && std::ssize(pool_) < (8 * batch_) + 32) {
      top_up();
      if (std::optional<Loaded> loaded = take()) pool_.push_back(*std::move(loaded));
    }
    // Those that have waited long are of shapes that this host has too many of.
    std::ranges::sort(pool_, {}, [](const Loaded& loaded) { return loaded.ticket.turn; });
    const Turn middle = pool_[pool_.size() / 2].ticket.turn;
    std::ranges::stable_sort(pool_, {}, [&](const Loaded& loaded) {
      return std::tuple(!fits(loaded), loaded.ticket.turn > middle,
                        shape_distance(loaded.item.bucket().size, bucket));
    });
    Grouper<Loaded>::Group group{{bucket}, {}};
    for (Loaded& loaded : std::views::take(pool_, batch_)) {
      if (!fits(loaded)) {
        loaded.item.tensors.clear();
        Augmentation::frame(loaded.item, bucket, look_at(loaded.ticket));
        prepare_(loaded.item);
      }
      group.members.push_back(std::move(loaded));
    }
    pool_.erase(pool_.begin(), pool_.begin() + std::ssize(group.members));
    return group;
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
  std::string identity_ = identity();
  Buckets buckets_;
  Augmentation augmentation_{options_};
  Prepare prepare_;
  Index step_ = 0;

  RecordSequence records_;
  std::deque<Ticket> loading_;
  BadSamples bad_{options_.max_bad_share};
  Grouper<Loaded> grouper_{batch_};
  std::vector<ImageSize> schedule_;  // these two take its place on several hosts
  std::vector<Loaded> pool_;
  Workers<Loaded> workers_{options_.transform_images_num_proc};  // last, since they use the rest
};

}  // namespace

std::unique_ptr<Feed> stream_feed(std::shared_ptr<const Stream> stream, const Cache& cache,
                                  const Options& options, const Batching& batching) {
  return std::make_unique<StreamFeed>(std::move(stream), cache, options, batching);
}

}  // namespace brume
