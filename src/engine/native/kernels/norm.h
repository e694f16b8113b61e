#pragma once

#include <algorithm>
#include <cstddef>

#include "graph/op.h"

namespace brume::kernels {

// A row is one position's channels. The threads share blocks of rows.
struct NormForm {
  op::Norm op;
  NormSizes sizes;
  DType dtype;  // of x, y and their gradients

  static constexpr Index kBlockRows = 64;

  // Whether each row has statistics of its own, as in a layer norm. Otherwise a block stays within one
  // sample.
  [[nodiscard]] bool by_row() const { return sizes.positions == 1 && op.groups == 1; }
  [[nodiscard]] Index blocks_per_sample() const { return ceil_div(sizes.positions, kBlockRows); }
  [[nodiscard]] Index blocks() const {
    return by_row() ? ceil_div(sizes.samples, kBlockRows) : sizes.samples * blocks_per_sample();
  }

  // In floats: two sums for each block and channel, then four coefficients for each sample and channel.
  [[nodiscard]] Index workspace() const {
    return (2 * blocks() + (by_row() ? 0 : 4 * sizes.samples)) * sizes.channels;
  }
};

struct NormOperands {
  const std::byte* x;
  const float* scale;
  const float* shift;
  float* mean;  // these two are written by the forward pass, and read by the gradient
  float* inverse_deviation;
  float* workspace;
};

void norm(const NormForm& form, const NormOperands& operands, std::byte* y);

// Leaves each block's share of the gradients of scale and shift in the workspace, as [blocks, 2, channels].
void norm_gradient(const NormForm& form, const NormOperands& operands, const std::byte* dy, std::byte* dx);

}  // namespace brume::kernels
