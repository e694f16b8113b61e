#pragma once

#include "models/unet_config.h"

namespace brume {

// diffusers' UNet2DConditionModel.
class UNet {
 public:
  UNet(const Scope& root, const UNetConfig& config);

  // x: [batch, height, width, channels] of any size, timesteps: F32 [batch], text: [batch, tokens,
  // text_width]. With an addition, also pooled_text: [batch, width] and time_ids: F32 [batch, 6]
  Tensor operator()(Tensor x, Tensor timesteps, Tensor text, Tensor pooled_text = {},
                    Tensor time_ids = {}) const;

  [[nodiscard]] const UNetConfig& config() const { return config_; }

 private:
  struct Stage {
    ResnetBlock resnet;
    std::optional<SpatialTransformer> transformer;

    Tensor operator()(Tensor x, Tensor time, Tensor text) const;
  };

  struct Level {
    std::vector<Stage> stages;
    std::optional<Conv2d> resampler;
  };

  [[nodiscard]] Stage make_stage(const Scope& block, Index number, Index in, const UNetConfig::Level& level,
                                 bool attends) const;

  UNetConfig config_;
  Embedder time_embedding_;
  std::optional<Embedder> add_embedding_;
  Conv2d conv_in_;
  std::vector<Level> down_;
  std::vector<Stage> middle_;
  std::vector<Level> up_;
  GroupNorm conv_norm_out_;
  Conv2d conv_out_;
};

}  // namespace brume
