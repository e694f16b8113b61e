#pragma once

#include <vector>

#include "base/model_config.h"
#include "models/attention.h"

namespace brume {

inline constexpr float kClipEmbeddingDeviation = 0.02F;  // of new embeddings

// The layer of both of CLIP's encoders.
struct ClipLayer {
  // What their configurations share.
  struct Config {
    Config(const ModelConfig& file, Index default_width, Index default_heads);

    Index width, mlp_width, heads, layers, projected_width;
    float epsilon;
    bool quick_gelu;
  };

  Scope at;
  Config config;

  LayerNorm layer_norm1{at / "layer_norm1", config.width, config.epsilon};
  Attention self_attn{at / "self_attn",
                      {.width = config.width,
                       .heads = config.heads,
                       .bias = true,
                       .names = {"q_proj", "k_proj", "v_proj", "out_proj"}}};
  LayerNorm layer_norm2{at / "layer_norm2", config.width, config.epsilon};
  Linear fc1{at / "mlp.fc1", config.width, config.mlp_width, {.out = "mlp"}};
  Linear fc2{at / "mlp.fc2", config.mlp_width, config.width, {.out = "embed", .in = "mlp"}};

  Tensor operator()(Tensor x, const AttentionOptions& options = {}) const;  // [batch, tokens, width]
};

[[nodiscard]] std::vector<ClipLayer> clip_layers(const Scope& at, const ClipLayer::Config& config);

}  // namespace brume
