#pragma once

#include <functional>

#include "graph/tensor.h"

namespace brume {

// Takes a transformer's tokens to what follows its blocks, through them or some other way.
using Detour = std::function<Tensor(Tensor tokens, const std::function<Tensor(Tensor)>& blocks)>;

}  // namespace brume
