#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "formats/video.h"

namespace brume {

[[nodiscard]] double shape_distance(ImageSize first,
                                    ImageSize second);  // the logarithm of their ratios' ratio

// The sizes that pictures train at.
class Buckets {
 public:
  explicit Buckets(std::vector<ImageSize> sizes) : sizes_(std::move(sizes)) {}
  // From 1:4 to 4:1, with at most `resolution` squared pixels. The model needs sides in multiples of `unit`.
  Buckets(Index resolution, Index unit);

  [[nodiscard]] ImageSize nearest(ImageSize picture) const;

 private:
  std::vector<ImageSize> sizes_;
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
