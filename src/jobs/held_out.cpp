#include "jobs/held_out.h"

#include "jobs/evaluation_set.h"

namespace brume {

HeldOut::HeldOut(Feed& feed, Index most, std::vector<Index> timesteps) : timesteps_(std::move(timesteps)) {
  feed.start(0, {}, [](Item& /*item*/) {});
  while (const std::optional<Step> step = feed.next()) {
    const Item& item = step->items.front();
    if (item.is_padding() || overlaps(item)) continue;
    leaves_others_ = size() == most;
    if (leaves_others_) break;
    contents_.insert(item.content);
    places_.emplace(identity_of(item), size());
  }
}

std::string HeldOut::with_timestep(const Item& item, std::string_view record) const {
  const ExampleView view = parse_example(record);
  Example example{.integers = view.integers, .floats = view.floats};
  for (const auto& [name, values] : view.bytes) example.bytes[name] = {values.begin(), values.end()};
  example.integers[kTimestepsFeature] = {
      timesteps_[places_.at(identity_of(item)) * std::ssize(timesteps_) / size()]};
  return serialize_example(example);
}

}  // namespace brume
