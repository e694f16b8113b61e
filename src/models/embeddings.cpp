#include "models/embeddings.h"

#include <cmath>

namespace brume {

Tensor Sinusoids::operator()(Tensor numbers) const {
  constexpr double kLongestPeriod = 10000;
  const Index count = width / 2;
  std::vector<float> frequencies(count);
  for (Index i = 0; i < count; ++i)
    frequencies[i] = static_cast<float>(
        std::pow(kLongestPeriod, static_cast<double>(-i) / (static_cast<double>(count) - frequency_shift)));
  const Tensor angles =
      numbers.reshape({numbers.dim(0), -1, 1}) * numbers.graph().table(Array::of({count}, frequencies));
  const Tensors waves = cosines_first ? Tensors{cos(angles), sin(angles)} : Tensors{sin(angles), cos(angles)};
  return concat(waves, -1).reshape({numbers.dim(0), -1});
}

}  // namespace brume
