#pragma once

#include "engine/conformance.h"

// Each builds one family of operations with its gradients, at random sizes that are awkward on purpose.
namespace brume::testing {

void build_functions(Example& example);
void build_rearrangements(Example& example);
void build_reductions(Example& example);
void build_gather(Example& example);
void build_matmul(Example& example);
void build_convolution(Example& example);
void build_wide_matmul(Example& example);
void build_thick_matmul(Example& example);
void build_summed_matmul(Example& example);
void build_wide_convolution(Example& example);
void build_tiny_convolution(Example& example);
void build_clip_convolution(Example& example);
void build_large_convolution(Example& example);
void build_attention(Example& example);
void build_group_norm(Example& example);
void build_layer_norm(Example& example);
void build_rotation(Example& example);
void build_quantized_matmul(Example& example);

}  // namespace brume::testing
