#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "data/clip_lengths.h"
#include "data/feed.h"

namespace brume {

[[nodiscard]] double shape_distance(ImageSize first,
                                    ImageSize second);  // the logarithm of their ratios' ratio

// The sizes and lengths that samples train at.
class Buckets {
 public:
  // With aspect_buckets, sizes run from 1:4 to 4:1 and have at most as many pixels as the batching's frame.
  Buckets(const Options& options, const Batching& batching);

  [[nodiscard]] const std::optional<ClipLengths>& lengths() const { return lengths_; }  // if there are clips
  [[nodiscard]] bool are_several() const { return sizes_.size() > 1 || lengths_; }
  [[nodiscard]] Digest digest() const;

  [[nodiscard]] ImageSize nearest(ImageSize picture) const;

 private:
  std::vector<ImageSize> sizes_;
  std::optional<ClipLengths> lengths_;
};

// Holds samples until their bucket has a batch of them.
template <class T>
class Grouper {
 public:
  struct Group {
    Extent bucket;
    std::vector<T> members;
  };

  explicit Grouper(Index batch) : batch_(batch) {}

  // The batch that this completes, if any.
  std::optional<Group> add(Extent bucket, T sample) {
    auto group = std::ranges::find(waiting_, bucket, &Group::bucket);
    if (group == waiting_.end()) group = waiting_.insert(group, Group{bucket, {}});
    group->members.push_back(std::move(sample));
    return std::ssize(group->members) < batch_ ? std::nullopt : std::optional(take(group));
  }

  [[nodiscard]] const std::vector<Group>& waiting() const { return waiting_; }
  [[nodiscard]] Group take_oldest() { return take(waiting_.begin()); }  // though it is short

 private:
  Group take(std::vector<Group>::iterator place) {
    Group group = std::move(*place);
    waiting_.erase(place);
    return group;
  }

  Index batch_;
  std::vector<Group> waiting_;
};

}  // namespace brume
