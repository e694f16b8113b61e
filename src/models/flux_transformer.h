#pragma once

#include <vector>

#include "base/model_config.h"
#include "models/embeddings.h"
#include "models/flux_blocks.h"

namespace brume::flux {

// diffusers' FluxTransformer2DModel, with the packing of latents that its pipeline does.
class Transformer {
 public:
  static constexpr Index kPatch = 2;  // a token is a square of so many latents

  struct Config {
    explicit Config(const ModelConfig& file);

    Sizes sizes;
    Index patch_width, text_width, pooled_width, double_blocks, single_blocks;
    std::vector<Index> rotary_widths;  // a head's shares for the frame, the row and the column
    bool embeds_guidance;
  };

  struct Inputs {
    Tensor latents;      // [batch, height, width, channels]
    Tensor timesteps;    // F32 [batch], from 0 to 1000
    Tensor text;         // [batch, tokens, text_width]
    Tensor pooled_text;  // [batch, pooled_width]
    Tensor guidance;     // F32 [batch], if it is embedded
  };

  Transformer(const Scope& root, const Config& config);
  Tensor operator()(const Inputs& in) const;  // -> like the latents

  [[nodiscard]] const Config& config() const { return config_; }

 private:
  [[nodiscard]] Tensor embed_time(const Inputs& in) const;

  Config config_;
  Embedder timestep_embedder_;
  std::optional<Embedder> guidance_embedder_;
  Embedder text_embedder_;
  Linear context_embedder_;
  Linear x_embedder_;
  std::vector<DoubleBlock> double_blocks_;
  std::vector<SingleBlock> single_blocks_;
  Modulation norm_out_;
  Linear proj_out_;
};

}  // namespace brume::flux
