#include "diffusion/guidance.h"

#include <cmath>
#include <vector>

#include "diffusion/values.h"

namespace brume {
namespace {

// The standard deviation, up to a factor that depends only on the count.
double spread(const Values& values) {
  const Values centred = values - values.sum() / static_cast<double>(values.size());
  return std::sqrt((centred * centred).sum());
}

}  // namespace

Array Guidance::operator()(const Array& unprompted, const Array& prompted) const {
  std::vector<Array> rows;
  for (Index row = 0; row < prompted.shape().front(); ++row) {
    const Values without = to_values(unprompted.row(row));
    const Values with = to_values(prompted.row(row));
    Values guided = without + scale * (with - without);
    if (const double reached = spread(guided); reached > 0) {
      guided *= std::lerp(1.0, spread(with) / reached, rescale);
    }
    rows.push_back(to_array(guided, prompted.row(row).shape()));
  }
  return stack(rows);
}

}  // namespace brume
