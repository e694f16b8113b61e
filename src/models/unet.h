#pragma once

#include "models/unet_config.h"

namespace brume {

// diffusers' UNet2DConditionModel.
class UNet {
 public:
  UNet(const Scope& root, const UNetConfig& config);

  struct Inputs {
    Tensor latents;      // [batch, height, width, channels], of any size
    Tensor timesteps;    // F32 [batch]
    Tensor text;         // [batch, tokens, text_width]
    Tensor pooled_text;  // [batch, width], with an addition
    Tensor time_ids;     // F32 [batch, 6], likewise
  };

  // What the way down and the middle leave for the way up.
  struct Features {
    Tensors skips;
    Tensor middle;
    Tensor time;
  };

  Tensor operator()(const Inputs& in) const { return up(down(in), in.text); }
  // A ControlNet's `hint` is added to the first convolution's result.
  [[nodiscard]] Features down(const Inputs& in, Tensor hint = {}) const;
  [[nodiscard]] Tensor up(Features features, Tensor text) const;

  [[nodiscard]] const UNetConfig& config() const { return config_; }
  [[nodiscard]] const Shape& skip_widths() const { return skip_widths_; }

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
  std::optional<GroupNorm> conv_norm_out_;
  std::optional<Conv2d> conv_out_;
  Shape skip_widths_;
};

}  // namespace brume
