#include "families/image_family.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/vector_math.h"
#include "families/latent_distribution.h"
#include "families/still_autoencoder.h"

namespace brume {

ImageFamily::ImageFamily(const StoredModel& model, const Options& options, Purpose purpose)
    : Family(model, options, purpose) {
  for (const auto* key : {"fps", "frame_buckets", "video_column", "vae_tile_size", "image_url",
                          "disable_training_weights", "dropout", "use_cfg_cache", "use_magcache"})
    if (!is_default(options, key))
      fail<InputError>("{} is for video models, and {} is not one. Leave it unset.", key, model.name);
  if (options.num_frames.value_or(1) != 1)
    fail<InputError>("num_frames is {}, but {} is a model of still pictures.", *options.num_frames,
                     model.name);
}

std::unique_ptr<Autoencoder> ImageFamily::autoencoder(Engine& engine) const {
  return make_still_autoencoder(
      engine, [this](const NamedTensors& in) { return encode_pixels(in.at("pixels")); },
      [this](const NamedTensors& in) { return NamedTensors{{"pixels", decode(in.at("latents"))}}; });
}

void ImageFamily::add_vae(Index patch) {
  patch_ = patch;
  if (!model_.parts.contains("vae")) return;
  const vae::Config config(model_.part("vae").config);
  vae_ = {config, {add_vae_half(Role::ImageEncoder), config}, {add_vae_half(Role::ImageDecoder), config}};
}

void ImageFamily::require_channels(const std::string& part, std::string_view key, Index channels) const {
  const Index needed = latent_channels() * patch_ * patch_;
  require_fit(channels == needed, part, key,
              vae_ ? "the VAE's latents need" : "the model has no VAE, and a picture's channels are", needed);
}

NamedTensors ImageFamily::encode_pixels(Tensor pixels) const {
  if (!vae_) return {{"mean", pixels}};
  const vae::Config& config = vae_->config;
  const auto [mean, deviation] = distribution_in(vae_->encoder(pixels.to(dtype_of(Role::ImageEncoder))));
  return {{"mean", (mean - config.shift_factor) * config.scaling_factor},
          {"deviation", deviation * config.scaling_factor}};
}

Array ImageFamily::moments_of(const Arrays& sample) const {
  const double scale = vae_ ? vae_->config.scaling_factor : 1;
  const double shift = vae_ ? vae_->config.shift_factor : 0;
  const Index channels = latent_channels();
  const Array& means = sample.at("mean");
  Array moments(DType::F32, {means.shape()[0], means.shape()[1], 2 * channels});
  const std::span mean = means.values<float>();
  const std::span deviation = vae_ ? sample.at("deviation").values<float>() : std::span<float>();
  const std::span out = moments.values<float>();
  for (Index i = 0; i < means.size(); ++i) {
    const Index at = i + (i / channels * channels);
    out[at] = static_cast<float>((mean[i] / scale) + shift);
    out[at + channels] = vae_ ? static_cast<float>(2 * std::log(deviation[i] / scale)) : kLeastLogVariance;
  }
  return moments;
}

Arrays ImageFamily::distribution_of(const Array& moments) const {
  const auto scale = static_cast<float>(vae_ ? vae_->config.scaling_factor : 1);
  const auto shift = static_cast<float>(vae_ ? vae_->config.shift_factor : 0);
  const Index channels = latent_channels();
  if (moments.shape()[2] != 2 * channels)
    fail<InputError>("Its moments are {}, but this model's have {} channels.", to_string(moments.shape()),
                     2 * channels);
  const Shape shape{moments.shape()[0], moments.shape()[1], channels};
  Arrays sample{{"mean", Array(DType::F32, shape)}, {"deviation", Array(DType::F32, shape)}};
  const std::span in = moments.values<float>();
  const std::span mean = sample["mean"].values<float>();
  const std::span deviation = sample["deviation"].values<float>();
  for (Index first = 0; first < std::ssize(mean); first += channels) {
    for (Index i = first; i < first + channels; ++i) {
      mean[i] = (in[first + i] - shift) * scale;
      deviation[i] = std::clamp(in[first + i + channels], kLeastLogVariance, kMostLogVariance) / 2;
    }
  }
  exponentiate(deviation);
  for (float& value : deviation) value *= scale;
  if (!vae_) sample.erase("deviation");
  return sample;
}

Tensor ImageFamily::decode(Tensor latents) const {
  if (!vae_) return latents;
  const Tensor unscaled = latents / vae_->config.scaling_factor + vae_->config.shift_factor;
  return vae_->decoder(unscaled.to(dtype_of(Role::ImageDecoder))).to(DType::F32);
}

ClipTextModel ImageFamily::add_clip(const std::string& suffix, Index skipped, bool projects) {
  const std::string part = "text_encoder" + suffix;
  const ClipTokenizer tokenizer(model_.tokenizer("tokenizer" + suffix));
  const ClipTextEncoder::Config config(model_.part(part).config);
  require_fit(config.vocabulary >= tokenizer.vocabulary_size(), part, "vocab_size", "the tokenizer's is",
              tokenizer.vocabulary_size());
  require_fit(config.positions >= tokenizer.length(), part, "max_position_embeddings",
              "the tokenizer's model_max_length is", tokenizer.length());
  require_fit(config.layers >= skipped, part, "num_hidden_layers",
              "with this clip_skip the layers left out are", skipped);
  return {.tokenizer = tokenizer,
          .encoder = {add_text_encoder(part), config, projects},
          .dtype = dtype_of(Role::TextEncoder),
          .skipped_layers = skipped,
          .most_pieces = ceil_div(options_.max_caption_tokens.value_or(1), tokenizer.length())};
}

}  // namespace brume
