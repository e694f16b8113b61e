#include "data/order.h"

#include <cstdlib>

#include "base/error.h"
#include "base/random.h"

namespace brume {

SampleOrder::SampleOrder(Index dataset_size, const OrderSettings& settings)
    : size_(dataset_size), settings_(settings) {
  if (size_ <= 0) fail("A dataset of {} samples cannot be put in order.", size_);
}

Draw SampleOrder::at(Index position) const {
  const Index epoch = position / size_;
  const Index place = position % size_;
  const auto chance = [&](std::string_view purpose) {
    return Random(settings_.seed, purpose, epoch, place).uniform();
  };
  return {
      .sample = settings_.shuffle ? shuffled(epoch, place) : place,
      .crop = settings_.center_crop ? 0.5 : chance("crop"),
      .flip = settings_.random_flip && chance("flip") < 0.5,
      .drop_caption = chance("caption dropout") < settings_.caption_dropout,
  };
}

Index SampleOrder::shuffled(Index epoch, Index place) const {
  const std::scoped_lock lock(mutex_);
  if (!permutations_.contains(epoch)) {
    // Workers that read ahead straddle the end of an epoch, so its neighbours stay.
    std::erase_if(permutations_, [&](const auto& kept) { return std::abs(kept.first - epoch) > 2; });
    permutations_[epoch] = Random(settings_.seed, "order", epoch).permutation(size_);
  }
  return permutations_[epoch][place];
}

}  // namespace brume
