#pragma once

#include <functional>
#include <span>

#include "formats/image/decoder.h"

namespace brume::image {

// Changes pixels in place, and leaves their fourth byte undefined.
using Conversion = std::function<void(std::span<Pixel>)>;

// A profile that is broken or does not suit the model is ignored, as browsers do. Conversions take
// milliseconds to build, so the latest are kept for all threads.
[[nodiscard]] Conversion conversion_to_srgb(const Colours& colours);

// From CIELAB under D50, with 128 added to a and b. It keeps the fourth byte.
[[nodiscard]] Conversion conversion_from_lab();

// Signals go from 0 to 1, and light is a share of white.
[[nodiscard]] double srgb_signal_of(double light);
[[nodiscard]] double nits_of_pq(double signal);
[[nodiscard]] double shown_light_of(double nits);  // of an HDR picture, on a screen that is not

}  // namespace brume::image
