#pragma once

#include "families/family.h"
#include "formats/clip_tokenizer.h"
#include "models/clip_text.h"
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
  struct Clip {
    ClipTokenizer tokenizer;
    ClipTextEncoder encoder;

    // I32 [captions, pieces * the tokenizer's length]
    [[nodiscard]] Array tokenize(std::span<const std::string> captions, Index pieces) const;

    struct Encoded {
      Tensor states;  // [batch, tokens, width]: each piece is encoded by itself
      Tensor pooled;  // [batch, width], of the first piece
    };
    // `states` come from so many layers before the last, without the final norm.
    [[nodiscard]] Encoded operator()(Tensor ids, Index skipped, DType dtype) const;
  };

  // `suffix` is "" or "_2".
  [[nodiscard]] Clip add_clip(const std::string& suffix, Index skipped, bool projects = false);
  void add_vae(Index patch = 1);  // latents come in squares of this side

  // How many pieces captions are read in.
  [[nodiscard]] Index most_pieces(const Clip& clip) const;
  [[nodiscard]] Index pieces(const Clip& clip, std::span<const std::string> captions, Purpose purpose) const;

  // Between "mean" and "deviation" and the VAE's own unscaled output: [height, width, means and
  // log-variances].
  [[nodiscard]] Array moments_of(const Arrays& sample) const;
  [[nodiscard]] Arrays distribution_of(const Array& moments) const;

  [[nodiscard]] bool has_vae() const { return vae_.has_value(); }
  void require_channels(const std::string& part, std::string_view key, Index channels) const;

  DType dtype_ = dtype_of(Role::Denoiser);
  DType text_dtype_ = dtype_of(Role::TextEncoder);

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
