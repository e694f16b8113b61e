#include "data/indexed_feed.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"

namespace brume {
namespace {

Shuffling shuffling_of(const Options& options, bool of_class) {
  const bool is_random = options.dataset_type == Options::DatasetType::Synthetic;  // and may be endless
  return {static_cast<std::uint64_t>(of_class ? ~options.seed : options.seed),
          options.enable_data_shuffling && !is_random};
}

// Each has two results waiting, and a clip may take hundreds of megabytes.
int worker_count(const Options& options, const Batching& batching) {
  const int wanted = options.transform_images_num_proc;
  if (!batching.clips) return wanted;
  const Index clip = batching.clips->longest * batching.frame.height * batching.frame.width * 3;
  return static_cast<int>(std::clamp<Index>(kMostQueuedBytes / 2 / clip, 1, wanted));
}

}  // namespace

IndexedFeed::IndexedFeed(std::shared_ptr<const Dataset> dataset, const Options& options,
                         const Batching& batching)
    : options_(&options),
      batching_(batching),
      dataset_(std::move(dataset)),
      kinds_(options.class_prompt && !batching.one_epoch ? 2 : 1),
      places_(batching.passes * options.data_host_count * batching.rows / kinds_),
      buckets_(options, batching),
      order_(make_order()),
      augmentation_(options),
      bad_(options.max_bad_share) {}

SampleOrder IndexedFeed::make_order() {
  const Index size = dataset_->size();
  const bool may_differ = buckets_.are_several() && dataset_->sample(0).size;
  std::vector<Extent> buckets(may_differ || batching_.one_epoch ? size : 1);
  for (Index i = 0; i < std::ssize(buckets); ++i) used_buckets_.insert(buckets[i] = bucket_of(i));
  if (batching_.one_epoch || used_buckets_.size() > 1 || (may_differ && options_->aspect_buckets))
    return {std::move(buckets), places_, shuffling_of(*options_, false)};
  return {size, buckets.front(), places_, shuffling_of(*options_, false)};
}

Extent IndexedFeed::bucket_of(Index index) const {
  const Sample sample = dataset_->sample(index);
  return {sample.size ? buckets_.nearest(*sample.size) : batching_.frame, sample.frames};
}

void IndexedFeed::use_class_pictures(const std::shared_ptr<const Dataset>& pictures) {
  class_pictures_ = pictures;
  std::vector<Index> lengths(pictures->size());
  for (Index i = 0; i < pictures->size(); ++i) lengths[i] = pictures->sample(i).frames;
  const Index longest = std::ranges::max(lengths);
  class_orders_.clear();
  for (const Extent bucket : used_buckets_) {
    if (class_orders_.contains(bucket.frames)) continue;
    std::vector<Index> samples;
    for (const auto [i, length] : std::views::enumerate(lengths))
      if (length >= std::min(bucket.frames, longest)) samples.push_back(i);
    const SampleOrder order(std::ssize(samples), bucket, places_, shuffling_of(*options_, true));
    class_orders_.emplace(bucket.frames, ClassOrder{std::move(samples), order});
  }
  if (const Index needed = class_orders_.rbegin()->first; needed > longest)
    log::warn(
        "The subject has clips of {} frames, and the class's longest sample has {}. Its last frame is held, "
        "so the class teaches less motion. Put longer videos in class_data_dir.",
        needed, longest);
}

SampleOrder::Batch IndexedFeed::class_batch(Index step, Index frames) {
  auto& [samples, order] = class_orders_.at(frames);
  SampleOrder::Batch batch = order.at(step);
  for (SampleOrder::Slot& slot : batch.members) slot.sample = samples[slot.sample];
  return batch;
}

Index IndexedFeed::steps_in(Index epochs) {
  const Index length = std::max(dataset_->size(), kinds_ > 1 ? options_->num_class_images : 0);
  if (epochs > std::numeric_limits<Index>::max() / 2 / length)
    fail<InputError>("num_train_epochs is {}, which would never end. Set max_train_steps instead.", epochs);
  return order_.steps_for(epochs * length);
}

std::vector<IndexedFeed::Planned> IndexedFeed::plan(Index step) {
  const SampleOrder::Batch own = order_.at(step);
  const SampleOrder::Batch classes = class_pictures_ ? class_batch(step, own.bucket.frames) : own;
  // The loss is the mean over the subject's samples, plus prior_loss_weight times that over the class's.
  const double weight = static_cast<double>(places_ * kinds_) / static_cast<double>(own.members.size());
  std::vector<Planned> slice;
  for (Index pass = 0; pass < batching_.passes; ++pass) {
    const Index first = ((pass * options_->data_host_count) + options_->data_host_index) * batching_.rows;
    for (Index index = first; index < first + batching_.rows; ++index) {
      Planned& planned = slice.emplace_back(Pick{.bucket = own.bucket});
      if (index / kinds_ >= std::ssize(own.members)) continue;
      const bool of_class = index % kinds_ == 1;
      const auto& [sample, turn] = (of_class ? classes : own).members[index / kinds_];
      planned = {{of_class, sample, own.bucket, augmentation_.draw(turn, of_class)},
                 own.members[index / kinds_].turn.epoch,
                 of_class ? weight * options_->prior_loss_weight : weight};
    }
  }
  return slice;
}

Item IndexedFeed::item_of(const Pick& pick) const {
  const Dataset& dataset = pick.of_class ? *class_pictures_ : *dataset_;
  Sample sample = dataset.sample(pick.sample);
  Item item{
      .source = std::move(sample.source),
      .caption = std::move(sample.caption),
      .original = sample.size.value_or(pick.bucket.size),
      .frames = pick.bucket.frames,
      .content = sample.content,
      .decode = [&dataset, index = pick.sample, own = sample.frames](const Framing& frame, Index frames) {
        return held(dataset.picture(index, frame, std::min(frames, own)), frames);
      }};
  Augmentation::frame(item, pick.bucket.size, pick.look);
  augmentation_.reword(item, pick.look);
  return item;
}

std::vector<Item> IndexedFeed::needs(Index first_step, Index end_step) {
  constexpr Index kEpochsToNeedAll = 16;
  std::vector<Pick> picks;
  if (end_step - first_step > steps_in(kEpochsToNeedAll) * std::ssize(used_buckets_)) {
    for (const Look& look : augmentation_.cover()) {
      for (Index i = 0; i < dataset_->size(); ++i) picks.push_back({false, i, bucket_of(i), look});
      if (!class_pictures_) continue;
      for (const Extent bucket : used_buckets_)
        for (const Index i : class_orders_.at(bucket.frames).samples)
          picks.push_back({true, i, bucket, look});
    }
  } else {
    for (Index step = first_step; step < end_step; ++step)
      for (const Planned& planned : plan(step))
        if (planned.pick.sample >= 0) picks.push_back(planned.pick);
  }
  std::ranges::sort(picks);
  picks.erase(std::ranges::unique(picks).begin(), picks.end());

  std::vector<Item> items;
  std::unordered_set<Digest> seen;
  for (const Pick& pick : picks) {
    Item item = item_of(pick);
    const bool new_caption = seen.insert(digest_of(item.caption)).second;
    if (seen.insert(item.picture_digest()).second || new_caption) items.push_back(std::move(item));
  }
  return items;
}

void IndexedFeed::start(Index first_step, const std::string& /*position*/, Prepare prepare) {
  planned_steps_ = given_steps_ = first_step;
  prepare_ = std::move(prepare);
  workers_.emplace(worker_count(*options_, batching_));
}

std::optional<Step> IndexedFeed::next() {
  if (batching_.one_epoch && given_steps_ >= steps_in(1)) return std::nullopt;
  ++given_steps_;
  Step step{.position = [] { return std::string(); }};
  while (std::ssize(step.items) < batching_.passes * batching_.rows) {
    while (!workers_->is_busy()) {
      if (planned_.empty() && batching_.one_epoch && planned_steps_ >= steps_in(1)) break;
      if (planned_.empty()) planned_.append_range(plan(planned_steps_++));
      workers_->push([this, planned = planned_.front()] {
        Loaded loaded{planned, Item::padding()};
        if (planned.pick.sample < 0) return loaded;
        Item item = item_of(planned.pick);
        item.weight = planned.weight;
        loaded.problem = problem_of([&] { prepare_(item); });
        if (loaded.problem.empty()) loaded.item = std::move(item);
        return loaded;
      });
      planned_.pop_front();
    }
    Loaded loaded = workers_->pop();
    if (loaded.planned.pick.sample >= 0) bad_.add(loaded.planned.epoch, loaded.problem);
    step.bucket = loaded.planned.pick.bucket;
    step.items.push_back(std::move(loaded.item));
  }
  return step;
}

}  // namespace brume
