#include "families/flux/flux.h"

#include <algorithm>

#include "base/error.h"
#include "diffusion/flow.h"
#include "families/image_family.h"
#include "formats/t5_tokenizer.h"
#include "models/flux_transformer.h"
#include "models/t5.h"

namespace brume {
namespace {

constexpr Index kPatch = flux::Transformer::kPatch;

// [height, width, channels] -> [patches, (channel, dy, dx)]
Array packed(const Array& latents) {
  const Shape& shape = latents.shape();
  return latents.reshape({shape[0] / kPatch, kPatch, shape[1] / kPatch, kPatch, shape[2]})
      .transpose({0, 2, 4, 1, 3})
      .reshape({shape[0] * shape[1] / (kPatch * kPatch), shape[2] * kPatch * kPatch});
}

// [patches, (0, row, column)]
Array patch_places(Index rows, Index columns) {
  Shape places;
  for (Index i = 0; i < rows * columns; ++i) places.append_range(Shape{0, i / columns, i % columns});
  return Array::of({rows * columns, 3}, places).to(DType::F32);
}

Array unpacked(const Array& patches, const Array& places) {
  const Index count = patches.shape()[0];
  const Index width = patches.shape()[1];
  const auto columns = static_cast<Index>(std::clamp(places.values<float>().back() + 1, 1.0F, 1e9F));
  if (count % columns != 0 || width % (kPatch * kPatch) != 0 ||
      !std::ranges::equal(places.values<float>(), patch_places(count / columns, columns).values<float>()))
    fail<InputError>("Its img_ids are not the rows and columns of its {} pixel_values.",
                     to_string(patches.shape()));
  const Index channels = width / (kPatch * kPatch);
  return patches.reshape({count / columns, columns, channels, kPatch, kPatch})
      .transpose({0, 3, 1, 4, 2})
      .reshape({count / columns * kPatch, columns * kPatch, channels});
}

class Flux final : public ImageFamily {
 public:
  Flux(const StoredModel& model, const Options& options, Purpose purpose)
      : ImageFamily(model, options, purpose),
        transformer_(add_denoiser("transformer"),
                     flux::Transformer::Config(model.part("transformer").config)),
        clip_(add_clip("", 0)),
        tokenizer_(model.tokenizer("tokenizer_2")),
        t5_(add_text_encoder("text_encoder_2", /*can_train=*/false),
            T5Encoder::Config(model.part("text_encoder_2").config)) {
    add_vae(kPatch);
    refuse_options({"clip_skip", "prediction_type", "diffusion_scheduler_config"});
    if (!is_dev()) refuse_options({"train_guidance_scale"});
    if (!FlowSchedule::is_named_by(model.scheduler))
      model.scheduler.refuse("_class_name", "Flux needs FlowMatchEulerDiscreteScheduler");

    const flux::Transformer::Config& config = transformer_.config();
    require_channels("transformer", "in_channels", config.patch_width);
    require_fit(config.text_width == t5_.config().width, "transformer", "joint_attention_dim",
                "T5's d_model is", t5_.config().width);
    require_fit(config.pooled_width == clip_.encoder.config().width, "transformer", "pooled_projection_dim",
                "CLIP's hidden_size is", clip_.encoder.config().width);
    require_fit(t5_.config().vocabulary >= tokenizer_.vocabulary_size(), "text_encoder_2", "vocab_size",
                "the tokenizer's is", tokenizer_.vocabulary_size());
  }

  [[nodiscard]] std::string describe() const override { return is_dev() ? "Flux dev" : "Flux schnell"; }
  [[nodiscard]] GuidanceKind guidance() const override {
    return is_dev() ? GuidanceKind::Embedded : GuidanceKind::None;
  }

  [[nodiscard]] Arrays tokenize(std::span<const std::string> captions, Purpose /*purpose*/) const override {
    std::vector<std::int32_t> ids;
    for (const std::string& caption : captions) ids.append_range(tokenizer_.encode(caption, length_));
    return {{"token_ids", clip_.tokenize(captions, 1)},
            {"token_ids_2", Array::of({std::ssize(captions), length_}, ids)}};
  }

  [[nodiscard]] bool truncates(std::string_view caption) const override {
    return tokenizer_.count(caption) > length_;
  }

  [[nodiscard]] NamedTensors encode_text(const NamedTensors& tokens) const override {
    return {{"pooled_text", clip_(tokens.at("token_ids")).pooled.to(DType::F32)},
            {"text", t5_(tokens.at("token_ids_2"), dtype_of(Role::TextEncoder)).to(DType::F32)}};
  }

  [[nodiscard]] Arrays condition(const Geometry& /*geometry*/, double guidance) const override {
    if (!is_dev()) return {};
    return {{"guidance", Array::scalar(static_cast<float>(guidance))}};
  }

  [[nodiscard]] Tensor denoise(Tensor noisy_latents, Tensor timesteps,
                               const NamedTensors& conditioning) const override {
    return transformer_({noisy_latents.to(dtype_), timesteps, conditioning.at("text").to(dtype_),
                         conditioning.at("pooled_text").to(dtype_),
                         is_dev() ? conditioning.at("guidance") : Tensor{}})
        .to(DType::F32);
  }

  // MaxDiffusion's names for the two encodings are crossed. The moments are an addition.
  [[nodiscard]] Arrays to_record(const Arrays& sample) const override {
    const Array& mean = sample.at("mean");
    return {{"pixel_values", packed(mean).to(DType::BF16)},
            {"img_ids", patch_places(mean.shape()[0] / kPatch, mean.shape()[1] / kPatch)},
            {"input_ids", Array(DType::BF16, {length_, 3})},
            {"text_embeds", sample.at("text")},
            {"prompt_embeds", sample.at("pooled_text")},
            {"moments", moments_of(sample)}};
  }

  [[nodiscard]] Arrays from_record(const RecordTensors& record) const override {
    Arrays sample{{"text", record.at("text_embeds", 2)}, {"pooled_text", record.at("prompt_embeds", 1)}};
    sample.merge(record.has("moments")
                     ? distribution_of(record.at("moments", 3))
                     : Arrays{{"mean", unpacked(record.at("pixel_values", 2), record.at("img_ids", 2))}});
    return sample;
  }

 private:
  [[nodiscard]] bool is_dev() const { return transformer_.config().embeds_guidance; }

  flux::Transformer transformer_;
  ClipTextModel clip_;
  T5Tokenizer tokenizer_;
  T5Encoder t5_;
  Index length_ = options_.max_caption_tokens.value_or(is_dev() ? 512 : 256);
};

}  // namespace

std::unique_ptr<Family> open_flux(const StoredModel& model, const Options& options, Purpose purpose) {
  return std::make_unique<Flux>(model, options, purpose);
}

PublishedShapes published_flux() {
  constexpr auto kT5 = R"({"d_model": 4096, "d_ff": 10240, "num_heads": 64, "num_layers": 24,
      "feed_forward_proj": "gated-gelu"})";
  const ModelShapes dev{{"transformer", shapes_of<flux::Transformer>(R"({"guidance_embeds": true})")},
                        {"text_encoder", shapes_of<ClipTextEncoder>(kClipLarge)},
                        {"text_encoder_2", shapes_of<T5Encoder>(kT5)}};
  return {{"Flux", dev}};
}

}  // namespace brume
