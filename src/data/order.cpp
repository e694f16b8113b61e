#include "data/order.h"

#include <ranges>

#include "base/random.h"

namespace brume {

std::vector<Index> Shuffling::order(Index count, Index epoch, Index part) const {
  if (enabled) return Random(seed, "order", epoch, part).permutation(count);
  return {std::from_range, std::views::iota(Index{0}, count)};
}

SampleOrder::SampleOrder(Index size, Extent bucket, Index batch, Shuffling shuffling)
    : size_(size), batch_(batch), shuffling_(shuffling), buckets_{bucket} {}

SampleOrder::SampleOrder(std::vector<Extent> buckets, Index batch, Shuffling shuffling)
    : size_(std::ssize(buckets)), batch_(batch), shuffling_(shuffling), buckets_(std::move(buckets)) {
  std::map<Extent, Index> counts;
  for (const Extent bucket : buckets_) ++counts[bucket];
  for (const Index count : std::views::values(counts)) steps_in_epoch_ += ceil_div(count, batch_);
}

SampleOrder::Batch SampleOrder::at(Index step) {
  if (steps_in_epoch_ > 0) {
    enter(step / steps_in_epoch_);
    return batches_[step % steps_in_epoch_];
  }
  Batch batch{buckets_.front(), {}};
  for (Index position = step * batch_; position < (step + 1) * batch_; ++position) {
    const Turn turn{position / size_, position % size_};
    if (shuffling_.enabled) enter(turn.epoch);
    batch.members.push_back({shuffling_.enabled ? samples_[turn.place] : turn.place, turn});
  }
  return batch;
}

Index SampleOrder::steps_for(Index samples) const {
  if (steps_in_epoch_ == 0) return ceil_div(samples, batch_);
  return (samples / size_ * steps_in_epoch_) + ceil_div(samples % size_ * steps_in_epoch_, size_);
}

void SampleOrder::enter(Index epoch) {
  if (std::exchange(epoch_, epoch) == epoch) return;
  samples_ = shuffling_.order(size_, epoch);
  if (steps_in_epoch_ == 0) return;
  batches_.clear();
  Grouper<Slot> grouper(batch_);
  for (const auto [place, sample] : std::views::enumerate(samples_))
    if (auto full = grouper.add(buckets_[sample], {sample, {epoch, place}}))
      batches_.push_back(*std::move(full));
  while (!grouper.waiting().empty()) batches_.push_back(grouper.take_oldest());
}

}  // namespace brume
