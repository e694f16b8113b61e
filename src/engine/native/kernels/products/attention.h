#pragma once

#include <cstddef>
#include <cstdint>

#include "base/shape.h"

namespace brume::kernels {

// The forward pass takes this many queries at a time, and the gradient this many keys.
inline constexpr Index kAttentionBlock = 64;

struct AttentionForm {
  DType dtype{};  // of q, k, v, y and their gradients
  Index batch = 0, queries = 0, keys = 0, heads = 0, width = 0;
  float scale = 1;
  bool causal = false;
  bool shared_bias = false;  // by all of the batch
  Index parts = 1;           // tasks that share one head's blocks
};

// Shaped as in op::Attention.
struct AttentionOperands {
  const std::byte* q;
  const std::byte* k;
  const std::byte* v;
  const float* bias;            // or null
  const std::int32_t* lengths;  // or null
  float* workspace;             // attention_workspace() floats for each thread
};

struct AttentionGradients {
  const std::byte* y;
  const float* log_sums;
  const std::byte* dy;
  std::byte* dq;  // with several parts, a float32 share from each, to be summed
  std::byte* dk;
  std::byte* dv;
};

[[nodiscard]] Index attention_workspace(const AttentionForm& form);

// Flash attention: neither pass holds more than a tile of the scores.
void attention(const AttentionForm& form, const AttentionOperands& operands, std::byte* y, float* log_sums);
void attention_gradient(const AttentionForm& form, const AttentionOperands& operands,
                        const AttentionGradients& gradients);

}  // namespace brume::kernels
