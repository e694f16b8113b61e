#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/model_config.h"
#include "models/attention.h"

namespace brume {

// transformers' CLIPTextModel.
class ClipTextEncoder {
 public:
  struct Config {
    explicit Config(const ModelConfig& file);

    Index vocabulary, positions, width, mlp_width, heads, layers;
    float epsilon;
    bool quick_gelu;
  };

  ClipTextEncoder(const Scope& root, const Config& config);

  // I32 [batch, tokens] -> [batch, tokens, width], computed in `dtype`
  Tensor operator()(Tensor ids, DType dtype) const;

  [[nodiscard]] const Config& config() const { return config_; }

  // The name that a stored tensor has in this model; nothing for the harmless extras of published files.
  [[nodiscard]] static std::optional<std::string> native_name(const std::string& stored);

 private:
  struct Layer {
    Scope at;
    Config config;

    LayerNorm layer_norm1{at / "layer_norm1", config.width, config.epsilon};
    Attention self_attn{at / "self_attn",
                        {.width = config.width,
                         .heads = config.heads,
                         .bias = true,
                         .causal = true,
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
};

}  // namespace brume
