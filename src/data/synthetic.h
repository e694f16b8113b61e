#pragma once

#include <memory>

#include "data/dataset.h"

namespace brume {

// Pictures or clips of noise, for measuring speed.
[[nodiscard]] std::unique_ptr<Dataset> synthetic_dataset(Index size, Index frames);

}  // namespace brume
