#include "base/shards.h"

#include <algorithm>
#include <numeric>

namespace brume {

Shape byte_strides(const TensorType& type) {
  Shape strides = row_major_strides(type.shape);
  for (Index& stride : strides) stride *= size_of(type.dtype);
  return strides;
}

Index offset_of(const Shape& place, const Shape& strides) {
  return std::inner_product(place.begin(), place.end(), strides.begin(), Index{0});
}

// In runs of the axes that the shard spans.
void paste(const Array& shard, const Array& whole, const Shape& origin) {
  const Shape strides = byte_strides(whole.type());
  std::size_t outer = origin.size() - 1;
  while (outer > 0 && shard.shape()[outer] == whole.shape()[outer]) --outer;
  const Index run = shard.shape()[outer] * strides[outer];
  for (Index done = 0; done < shard.type().bytes(); done += run) {
    Shape place = origin;
    for (Index rest = done / run, axis = static_cast<Index>(outer) - 1; axis >= 0;
         rest /= shard.shape()[axis--])
      place[axis] += rest % shard.shape()[axis];
    std::ranges::copy(shard.bytes().subspan(done, run), whole.bytes().data() + offset_of(place, strides));
  }
}

}  // namespace brume
