#pragma once

#include <cstddef>
#include <functional>

#include "graph/tensor.h"

namespace brume {

// Adds the backward pass of the scalar `loss`, and calls receive(i, gradient of variables[i]) as soon as each
// is whole. Nodes added by `receive` therefore run at that point, and the gradients are never all held at
// once. A variable that the loss does not depend on gets zeros.
void differentiate(Tensor loss, const Tensors& variables,
                   const std::function<void(std::size_t, Tensor)>& receive);

[[nodiscard]] Tensors gradients(Tensor loss, const Tensors& variables);

}  // namespace brume
