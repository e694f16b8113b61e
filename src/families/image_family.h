#pragma once

#include "families/clip_text_model.h"
#include "families/family.h"
#include "models/vae.h"

namespace brume {

// What the families of still pictures share: a VAE, without which they work in pixels, and CLIP.
class ImageFamily : public Family {
 public:
  ImageFamily(const StoredModel& model, const Options& options, Purpose purpose);

  [[nodiscard]] Index downscale() const override { return vae_ ? vae_->config.downscale() : 1; }
  [[nodiscard]] Index size_unit() const override { return downscale() * patch_; }
  [[nodiscard]] Index latent_channels() const override { return vae_ ? vae_->config.latent_channels : 3; }
  [[nodiscard]] std::unique_ptr<Autoencoder> autoencoder(Engine& engine) const override;

 protected:
  // `suffix` is "" or "_2". The last `skipped` layers are left out of its states.
  [[nodiscard]] ClipTextModel add_clip(const std::string& suffix, Index skipped, bool projects = false);
  void add_vae(Index patch = 1);  // latents come in squares of this side

  // Between "mean" and "deviation" and the VAE's own unscaled output: [height, width, means and
  // log-variances].
  [[nodiscard]] Array moments_of(const Arrays& sample) const;
  [[nodiscard]] Arrays distribution_of(const Array& moments) const;

  [[nodiscard]] bool has_vae() const { return vae_.has_value(); }
  void require_channels(const std::string& part, std::string_view key, Index channels) const;

  DType dtype_ = dtype_of(Role::Denoiser);

 private:
  struct Vae {
    vae::Config config;
    vae::Encoder encoder;
    vae::Decoder decoder;
  };

  [[nodiscard]] NamedTensors encode_pixels(Tensor pixels) const;
  [[nodiscard]] Tensor decode(Tensor latents) const;

  std::optional<Vae> vae_;
  Index patch_ = 1;
};

}  // namespace brume
