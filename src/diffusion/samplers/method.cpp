#include "diffusion/samplers/method.h"

#include <cmath>
#include <utility>

#include "base/error.h"

namespace brume::samplers {

Values Model::operator()(const Values& x, double timestep) const {
  const Array output = (*denoise)(to_array(x, shape), static_cast<float>(timestep));
  if (output.shape() != shape)
    fail("The denoiser turned {} into {}.", to_string(shape), to_string(output.shape()));
  return to_values(output);
}

Parts separate(Prediction prediction, NoiseLevel level, const Values& x, const Values& output) {
  const auto [alpha, sigma] = level;
  switch (prediction) {
    case Prediction::Epsilon:
      return {.clean = (x - sigma * output) / alpha, .noise = output};
    case Prediction::Velocity:
      return {.clean = alpha * x - sigma * output, .noise = alpha * output + sigma * x};
    case Prediction::Sample:
      return {.clean = output, .noise = (x - alpha * output) / sigma};
  }
  std::unreachable();
}

NoiseLevel level_of(double ratio) {
  const double alpha = 1 / std::hypot(ratio, 1.0);
  return {.alpha = alpha, .sigma = ratio * alpha};
}

}  // namespace brume::samplers
