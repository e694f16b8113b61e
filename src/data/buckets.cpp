#include "data/buckets.h"

#include <cmath>

namespace brume {

double shape_distance(ImageSize first, ImageSize second) {
  return std::abs(std::log(static_cast<double>(first.width * second.height) /
                           static_cast<double>(first.height * second.width)));
}

Buckets::Buckets(const Options& options, const Batching& batching) : sizes_{batching.frame} {
  if (batching.clips) lengths_.emplace(*batching.clips, options);
  if (!options.aspect_buckets) return;
  const Index area = batching.frame.height * batching.frame.width;
  const auto side = static_cast<Index>(std::sqrt(area));
  const Index square = side / batching.unit * batching.unit;
  sizes_.insert(sizes_.end(), {{batching.frame.width, batching.frame.height}, {square, square}});
  // SDXL was trained in steps of 64. Small models need finer ones to have any choice.
  const Index step = round_up(std::clamp<Index>(side / 8, 1, 64), batching.unit);
  for (Index shorter = side / step * step; shorter > 0; shorter -= step) {
    const Index longer = area / shorter / step * step;
    if (longer > 4 * shorter) break;
    if (longer > shorter) sizes_.insert(sizes_.end(), {{shorter, longer}, {longer, shorter}});
  }
}

Digest Buckets::digest() const {
  Digest digest = digest_of(lengths_ ? std::format("{} {}", lengths_->all(), lengths_->fps()) : "");
  for (const auto [height, width] : sizes_) digest = digest.with(std::format("{} {}", height, width));
  return digest;
}

ImageSize Buckets::nearest(ImageSize picture) const {
  return std::ranges::min(sizes_, {}, [&](ImageSize size) { return shape_distance(size, picture); });
}

}  // namespace brume
