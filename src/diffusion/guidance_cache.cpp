#include "diffusion/guidance_cache.h"

#include <cmath>
#include <numbers>

namespace brume {
namespace {

// These, the steps covered and the bands are MaxDiffusion's.
constexpr Index kInterval = 5;
constexpr double kBoost = 0.2;

// Keeps the first `count` frequencies along an axis of `length` places, which lie `stride` elements apart.
Values low_pass(const Values& values, Index length, Index stride, Index count) {
  Values kernel(1.0, length);
  for (Index shift = 0; shift < length; ++shift)
    for (Index frequency = 1; frequency < count; ++frequency)
      kernel[shift] += 2 * std::cos(2 * std::numbers::pi * static_cast<double>(frequency * shift) /
                                    static_cast<double>(length));
  kernel /= static_cast<double>(length);
  Values smooth(0.0, values.size());
  for (Index first = 0; first < std::ssize(values); first += length * stride)
    for (Index to = 0; to < length; ++to)
      for (Index from = 0; from < length; ++from) {
        const double weight = kernel[std::abs(to - from)];
        for (Index i = first; i < first + stride; ++i)
          smooth[i + (to * stride)] += weight * values[i + (from * stride)];
      }
  return smooth;
}

}  // namespace

GuidanceCache::GuidanceCache(Index steps, Index height_in_pixels)
    : steps_(steps), end_(height_in_pixels >= 720 ? steps * 9 / 10 : steps - 2) {}

bool GuidanceCache::covers(Index step) const {
  const Index first = steps_ / 3;
  return step > first && step < end_ && (step - first) % kInterval != 0;
}

void GuidanceCache::keep(const Array& unprompted, const Array& prompted) {
  gap_ = to_values(unprompted) - to_values(prompted);
}

// Early steps lay out a picture and late ones add its detail, so each has its band of the gap boosted.
Array GuidanceCache::unprompted(const Array& prompted, Index step) const {
  const Shape& shape = prompted.shape();
  const Index height = shape.end()[-3];
  const Index width = shape.end()[-2];
  const Values rows = low_pass(gap_, width, shape.back(), ((width / 2) + 1) / 4);
  const Values low = low_pass(rows, height, width * shape.back(), height / 4);
  const Values boosted = step < steps_ / 2 ? low : Values(gap_ - low);
  return to_array(to_values(prompted) + gap_ + kBoost * boosted, shape);
}

}  // namespace brume
