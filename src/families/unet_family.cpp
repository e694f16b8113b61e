#include "families/unet_family.h"

namespace brume {

UNetFamily::UNetFamily(const StoredModel& model, const Options& options, Purpose purpose)
    : ImageFamily(model, options, purpose),
      unet_(add_denoiser("unet"), UNetConfig(model.part("unet").config)) {}

void UNetFamily::add_vae_and_controlnet() {
  add_vae();
  refuse_options({"train_guidance_scale", "time_shift", "base_shift", "max_shift"});
  require_channels("unet", "in_channels", unet_config().in_channels);
  require_channels("unet", "out_channels", unet_config().out_channels);
  if (has_controlnet())
    controlnet_.emplace(add_controlnet(), model_.part("controlnet").config, unet_, downscale());
}

Tensor UNetFamily::denoise(Tensor noisy_latents, Tensor timesteps, const NamedTensors& conditioning) const {
  UNet::Inputs in{noisy_latents.to(dtype_), timesteps, conditioning.at("text").to(dtype_)};
  if (unet_config().addition) {
    in.pooled_text = conditioning.at("pooled_text").to(dtype_);
    in.time_ids = conditioning.at("time_ids");
  }
  UNet::Features features = unet_.down(in);
  if (controlnet_)
    controlnet_->steer(features, in, (conditioning.at("control") / 2 + 0.5).to(dtype_),
                       options_.controlnet_conditioning_scale);
  return unet_.up(features, in.text).to(DType::F32);
}

}  // namespace brume
