#pragma once

#include <memory>

#include "data/dataset.h"

namespace brume {

// 1,024 pictures of noise, for measuring speed.
[[nodiscard]] std::unique_ptr<Dataset> synthetic_dataset();

}  // namespace brume
