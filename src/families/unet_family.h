#pragma once

#include "families/image_family.h"
#include "models/controlnet.h"

namespace brume {

// What SD and SDXL share: a UNet, and the ControlNet that may steer it.
class UNetFamily : public ImageFamily {
 public:
  UNetFamily(const StoredModel& model, const Options& options, Purpose purpose);

  [[nodiscard]] Tensor denoise(Tensor noisy_latents, Tensor timesteps,
                               const NamedTensors& conditioning) const override;

 protected:
  void add_vae_and_controlnet();  // after the text encoders
  [[nodiscard]] const UNetConfig& unet_config() const { return unet_.config(); }

 private:
  UNet unet_;
  std::optional<ControlNet> controlnet_;
};

}  // namespace brume
