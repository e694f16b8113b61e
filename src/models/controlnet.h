#pragma once

#include "models/unet.h"

namespace brume {

// diffusers' ControlNetModel: the first half of a UNet, which also sees a picture.
class ControlNet {
 public:
  // An InputError says if it was not made for that UNet, with so many pixels to a latent.
  ControlNet(const Scope& root, const ModelConfig& file, const UNet& steered, Index downscale);

  // Adds `scale` times what it finds to the steered UNet's features. picture: [batch, height, width, 3] in
  // [0, 1]
  void steer(UNet::Features& features, const UNet::Inputs& in, Tensor picture, double scale) const;

 private:
  UNet half_;
  bool takes_bgr_;
  std::vector<Conv2d> embedding_;  // from pixels to the size of latents
  std::vector<Conv2d> of_skips_;
  Conv2d of_middle_;
};

}  // namespace brume
