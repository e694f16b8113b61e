#pragma once

#include <vector>

#include "models/attention.h"

namespace brume {

struct TransformerSpec {
  Index width, heads, text_width, layers, groups;
  bool linear_projection;  // otherwise its weights are stored as 1x1 convolutions
};

// diffusers' Transformer2DModel: a UNet's pixels attend to one another and to the text.
class SpatialTransformer {
 public:
  SpatialTransformer(const Scope& at, const TransformerSpec& spec);

  // x: [batch, height, width, channels], text: [batch, tokens, text_width]
  Tensor operator()(Tensor x, Tensor text) const;

 private:
  struct Layer {
    Scope at;
    TransformerSpec spec;

    LayerNorm norm1{at / "norm1", spec.width};
    Attention attn1{at / "attn1", {.width = spec.width, .heads = spec.heads}};
    LayerNorm norm2{at / "norm2", spec.width};
    Attention attn2{at / "attn2",
                    {.width = spec.width, .heads = spec.heads, .context_width = spec.text_width}};
    LayerNorm norm3{at / "norm3", spec.width};
    Linear gated{at / "ff.net.0.proj", spec.width, 8 * spec.width, {.out = "mlp", .parts = 2}};
    Linear out{at / "ff.net.2", 4 * spec.width, spec.width, {.out = "embed", .in = "mlp"}};

    Tensor operator()(Tensor x, Tensor text) const;
  };

  using Projection = std::function<Tensor(Tensor)>;

  Scope at_;
  GroupNorm norm_;
  Projection proj_in_;
  std::vector<Layer> layers_;
  Projection proj_out_;
};

}  // namespace brume
