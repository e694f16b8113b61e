#include "data/schedule.h"

#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "data/buckets.h"

namespace brume {
namespace {

bool can_be_cut(const Item& item, Extent bucket) {
  return item.features ? item.bucket() == bucket : item.frames >= bucket.frames;
}

}  // namespace

Extent Schedule::at(Index step) const {
  return seen_[Random(seed_, "bucket", step).below(std::ssize(seen_))];
}

Extent Schedule::nearest(const Item& item) const {
  const Extent best = std::ranges::min(seen_, {}, [&](Extent bucket) {
    return std::tuple(!can_be_cut(item, bucket), -bucket.frames, shape_distance(bucket.size, item.original));
  });
  if (can_be_cut(item, best)) return best;
  fail<InputError>(
      "{} trains as {} frames of {} x {} pixels, which is too rare a bucket for several hosts to agree on. "
      "Use fewer buckets, or train from a folder.",
      item.source, item.frames, item.framing.width, item.framing.height);
}

std::vector<Loaded> Schedule::take(std::vector<Loaded>& pool, Extent bucket, Index count) {
  // Those that have waited long are of shapes that this host has too many of.
  std::ranges::sort(pool, {}, [](const Loaded& loaded) { return loaded.ticket.turn; });
  const Turn middle = pool[pool.size() / 2].ticket.turn;
  std::ranges::stable_sort(pool, {}, [&](const Loaded& loaded) {
    const Item& item = loaded.item;
    return std::tuple(!can_be_cut(item, bucket), item.bucket() != bucket, item.frames,
                      loaded.ticket.turn > middle, shape_distance(item.bucket().size, bucket.size));
  });
  const Index able =
      std::ranges::count_if(pool, [&](const Loaded& loaded) { return can_be_cut(loaded.item, bucket); });
  const auto end = pool.begin() + std::min(count, able);
  std::vector taken(std::from_range, std::views::as_rvalue(std::ranges::subrange(pool.begin(), end)));
  pool.erase(pool.begin(), end);
  return taken;
}

}  // namespace brume
