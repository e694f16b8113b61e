#pragma once

#include <array>
#include <string_view>

#include "nn/layers.h"

namespace brume {

struct AttentionSpec {
  Index width;
  Index heads = 1;
  Index context_width = width;
  Index inner_width = width;  // of all heads together
  bool bias = false;          // of q, k and v
  bool out_bias = true;
  std::array<std::string_view, 4> names{"to_q", "to_k", "to_v", "to_out.0"};
};

// Multi-head attention with its four projections.
struct Attention {
  Scope at;
  AttentionSpec spec;

  AxisName heads{"heads", spec.heads};

  Linear to_q{at / spec.names[0], spec.width, spec.inner_width, {.bias = spec.bias, .out = heads}};
  Linear to_k{at / spec.names[1], spec.context_width, spec.inner_width, {.bias = spec.bias, .out = heads}};
  Linear to_v{at / spec.names[2], spec.context_width, spec.inner_width, {.bias = spec.bias, .out = heads}};
  Linear to_out{
      at / spec.names[3], spec.inner_width, spec.width, {.bias = spec.out_bias, .out = "embed", .in = heads}};

  // x: [batch, tokens, width], context: [batch, other tokens, context_width]
  Tensor operator()(Tensor x, Tensor context, const AttentionOptions& options = {}) const;
  Tensor operator()(Tensor x) const { return (*this)(x, x); }
};

}  // namespace brume
