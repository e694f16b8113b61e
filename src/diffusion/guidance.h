#pragma once

#include "base/array.h"

namespace brume {

// Classifier-free guidance: moves a prediction away from the one made without the prompt.
struct Guidance {
  double scale = 1;
  double rescale =
      0;  // how far each sample's spread is brought back to the prompted one's (Lin et al., 2023)

  // If not, the prompted prediction is used as it is, as in diffusers.
  [[nodiscard]] bool active() const { return scale > 1; }

  // Each is [batch, ...].
  [[nodiscard]] Array operator()(const Array& unprompted, const Array& prompted) const;
};

}  // namespace brume
