#pragma once

#include <optional>
#include <vector>

#include "base/model_config.h"
#include "models/detour.h"
#include "models/embeddings.h"
#include "models/wan_blocks.h"

namespace brume::wan {

// diffusers' WanTransformer3DModel, as Wan 2.1 has it for text-to-video and image-to-video.
class Transformer {
 public:
  struct Config {
    explicit Config(const ModelConfig& file);

    BlockSpec block;
    Shape patch;  // the frames, rows and columns of latents in a token
    Index in_channels, out_channels, blocks, wave_width, text_width;
    Index image_width;  // 0 for text-to-video
  };

  struct Inputs {
    Tensor latents;    // [batch, frames, height, width, in_channels], in whole patches
    Tensor timesteps;  // F32 [batch], from 0 to 1000
    Tensor text;       // [batch, tokens, text_width]
    Tensor image;      // [batch, tokens, image_width], for image-to-video
    Dropout dropout;
  };

  Transformer(const Scope& root, const Config& config);
  // -> [batch, frames, height, width, out_channels]
  Tensor operator()(const Inputs& in, const Detour& detour = {}) const;

  [[nodiscard]] const Config& config() const { return config_; }

 private:
  struct ImageEmbedder {
    Scope at;
    Index in, width;

    LayerNorm norm1{at / "norm1", in};
    Linear ff_in{at / "ff.net.0.proj", in, in};
    Linear ff_out{at / "ff.net.2", in, width};
    LayerNorm norm2{at / "norm2", width};

    Tensor operator()(Tensor x) const { return norm2(ff_out(gelu(ff_in(norm1(x))))); }
  };

  Config config_;
  Conv patch_embedding_;
  Embedder time_embedder_;
  Linear time_proj_;
  Embedder text_embedder_;
  std::optional<ImageEmbedder> image_embedder_;
  std::vector<Block> blocks_;
  Modulation modulation_;
  Linear proj_out_;
};

}  // namespace brume::wan
