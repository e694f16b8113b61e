#include "families/image_family.h"

#include <algorithm>

#include "base/error.h"
#include "formats/tensor_names.h"

namespace brume {

void ImageFamily::add_vae(Index patch) {
  patch_ = patch;
  if (!model_.parts.contains("vae")) return;
  const StoredPart& whole = model_.part("vae");
  const auto half = [&](bool decoder) {
    const auto stored = [tensors = whole.tensors, decoder] {
      return renamed(tensors(), [&](const std::string& name) {
        return vae::is_of_decoder(name) == decoder ? std::optional(name) : std::nullopt;
      });
    };
    return add_frozen(decoder ? Role::ImageDecoder : Role::ImageEncoder, "vae",
                      decoder ? "vae_decoder" : "vae_encoder", stored);
  };
  const vae::Config config(whole.config);
  vae_ = {config, {half(false), config}, {half(true), config}};
}

void ImageFamily::require_channels(const std::string& part, std::string_view key, Index channels) const {
  const Index needed = latent_channels() * patch_ * patch_;
  require_fit(channels == needed, part, key,
              vae_ ? "the VAE's latents need" : "the model has no VAE, and a picture's channels are", needed);
}

Shape ImageFamily::latent_shape(Index height, Index width, std::string_view key) const {
  const Index factor = vae_ ? vae_->config.downscale() : 1;
  const Index unit = factor * patch_;
  for (const Index side : {height, width}) {
    if (side % unit != 0)
      fail<InputError>("{} must be a multiple of {} for this model, and {} is not. Try {}.", key, unit, side,
                       round_up(side, unit));
  }
  return {height / factor, width / factor, latent_channels()};
}

NamedTensors ImageFamily::encode_pixels(Tensor pixels) const {
  if (!vae_) return {{"mean", pixels}};
  const vae::Config& config = vae_->config;
  const Tensors moments =
      split(vae_->encoder(pixels.to(dtype_)).to(DType::F32), -1, Shape(2, config.latent_channels));
  const Tensor log_variance = minimum(maximum(moments[1], -30), 20);
  return {{"mean", (moments[0] - config.shift_factor) * config.scaling_factor},
          {"deviation", exp(log_variance * 0.5) * config.scaling_factor}};
}

Tensor ImageFamily::decode(Tensor latents) const {
  if (!vae_) return latents;
  const Tensor unscaled = latents / vae_->config.scaling_factor + vae_->config.shift_factor;
  return vae_->decoder(unscaled.to(dtype_)).to(DType::F32);
}

ImageFamily::Clip ImageFamily::add_clip(const std::string& suffix, Index skipped, bool projects) {
  const std::string part = "text_encoder" + suffix;
  const ClipTokenizer tokenizer(model_.tokenizer("tokenizer" + suffix));
  const ClipTextEncoder::Config config(model_.part(part).config);
  require_fit(config.vocabulary >= tokenizer.vocabulary_size(), part, "vocab_size", "the tokenizer's is",
              tokenizer.vocabulary_size());
  require_fit(config.positions >= tokenizer.length(), part, "max_position_embeddings",
              "the tokenizer's model_max_length is", tokenizer.length());
  require_fit(config.layers >= skipped, part, "num_hidden_layers",
              "with this clip_skip the layers left out are", skipped);
  return {tokenizer, {add_text_encoder(part), config, projects}};
}

Index ImageFamily::most_pieces(const Clip& clip) const {
  return ceil_div(options_.max_caption_tokens.value_or(1), clip.tokenizer.length());
}

// Sampling reads no more pieces than there is text for, as other programs do.
Index ImageFamily::pieces(const Clip& clip, std::span<const std::string> captions, Purpose purpose) const {
  if (purpose == Purpose::Training) return most_pieces(clip);
  Index needed = 1;
  for (const std::string& caption : captions) needed = std::max(needed, clip.tokenizer.pieces(caption));
  return std::min(needed, most_pieces(clip));
}

Array ImageFamily::Clip::tokenize(std::span<const std::string> captions, Index pieces) const {
  std::vector<std::int32_t> ids;
  for (const std::string& caption : captions) ids.append_range(tokenizer.encode(caption, pieces));
  return Array::of({std::ssize(captions), pieces * tokenizer.length()}, ids);
}

ImageFamily::Clip::Encoded ImageFamily::Clip::operator()(Tensor ids, Index skipped, DType dtype) const {
  const Tensors states = encoder.hidden_states(ids.reshape({-1, tokenizer.length()}), dtype);
  const auto joined = [&](Tensor state) { return state.reshape({ids.dim(0), ids.dim(1), -1}); };
  return {joined(*(states.rbegin() + skipped)),
          encoder.pooled(joined(states.back()), ids, tokenizer.end_token())};
}

}  // namespace brume
