#pragma once

#include <unordered_set>

#include "data/feed.h"

namespace brume {

// The samples of an evaluation set: the first different ones of a dataset, in a run for each timestep.
class HeldOut {
 public:
  // The feed gives one item a step, for one epoch.
  HeldOut(Feed& feed, Index most, std::vector<Index> timesteps);

  [[nodiscard]] Index size() const { return std::ssize(places_); }
  [[nodiscard]] bool leaves_others() const { return leaves_others_; }

  [[nodiscard]] bool has(const Item& item) const { return places_.contains(identity_of(item)); }
  // Whether it shows the same picture as one of them, be it a copy of the file or under another caption.
  [[nodiscard]] bool overlaps(const Item& item) const { return contents_.contains(item.content); }

  [[nodiscard]] std::string with_timestep(const Item& item, std::string_view record) const;

 private:
  [[nodiscard]] static std::string identity_of(const Item& item) { return item.source + '\n' + item.caption; }

  std::vector<Index> timesteps_;
  std::map<std::string, Index> places_;
  std::unordered_set<Digest> contents_;
  bool leaves_others_ = false;
};

}  // namespace brume
