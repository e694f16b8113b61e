#pragma once

#include <string>
#include <vector>

#include "base/model_config.h"
#include "models/attention.h"
#include "models/resnet.h"

// diffusers' AutoencoderKL. Its halves are separate models, since a job seldom needs both.
namespace brume::vae {

struct Config {
  explicit Config(const ModelConfig& file);

  [[nodiscard]] Index downscale() const { return Index{1} << (widths.size() - 1); }

  std::vector<Index> widths;
  Index layers, latent_channels;
  ResnetSpec resnet;
  double scaling_factor, shift_factor;
  bool quant_conv, post_quant_conv;
};

[[nodiscard]] bool is_of_decoder(const std::string& tensor);

struct Middle {
  Scope at;
  Index width;
  ResnetSpec spec;

  ResnetBlock first{at / "resnets.0", width, width, spec};
  GroupNorm group_norm{at / "attentions.0.group_norm", width, spec.groups, spec.epsilon};
  Attention attention{at / "attentions.0", {.width = width, .bias = true}};
  ResnetBlock second{at / "resnets.1", width, width, spec};

  Tensor operator()(Tensor x) const;
};

struct Level {
  std::vector<ResnetBlock> resnets;
  std::optional<Conv2d> resampler;
};

class Encoder {
 public:
  Encoder(const Scope& root, const Config& config);

  // [batch, height, width, 3] -> the latents' means, then their log variances, along the last axis
  Tensor operator()(Tensor pixels) const;

 private:
  Conv2d conv_in_;
  std::vector<Level> levels_;
  Middle middle_;
  GroupNorm conv_norm_out_;
  Conv2d conv_out_;
  std::optional<Conv2d> quant_conv_;
};

class Decoder {
 public:
  Decoder(const Scope& root, const Config& config);

  Tensor operator()(Tensor latents) const;  // which are not scaled

 private:
  std::optional<Conv2d> post_quant_conv_;
  Conv2d conv_in_;
  Middle middle_;
  std::vector<Level> levels_;
  GroupNorm conv_norm_out_;
  Conv2d conv_out_;
};

}  // namespace brume::vae
