#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/model_config.h"
#include "models/attention.h"

namespace brume {

// transformers' CLIPTextModel and CLIPTextModelWithProjection.
class ClipTextEncoder {
 public:
  struct Config {
    explicit Config(const ModelConfig& file);

    Index vocabulary, positions, width, mlp_width, heads, layers, projected_width;
    float epsilon;
    bool quick_gelu;
  };

  ClipTextEncoder(const Scope& root, const Config& config, bool projects = false);

  // I32 [batch, tokens] -> [batch, tokens, width] in `dtype`: the embeddings, and the result of each layer
  [[nodiscard]] Tensors hidden_states(Tensor ids, DType dtype) const;
  [[nodiscard]] Tensor final_norm(Tensor state) const { return final_layer_norm_(state); }

  // The last state at each sample's first end token, normalised and perhaps projected: [batch, width]
  [[nodiscard]] Tensor pooled(Tensor last_state, Tensor ids, Index end_token) const;

  [[nodiscard]] const Config& config() const { return config_; }

 private:
  struct Layer {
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

    Tensor operator()(Tensor x) const;
  };

  Config config_;
  Embedding token_embedding_;
  Embedding position_embedding_;
  std::vector<Layer> layers_;
  LayerNorm final_layer_norm_;
  std::optional<Linear> text_projection_;
};

}  // namespace brume
