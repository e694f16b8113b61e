#include "families/flux/flux.h"

#include "diffusion/flow.h"
#include "families/image_family.h"
#include "formats/t5_tokenizer.h"
#include "models/flux_transformer.h"
#include "models/t5.h"

namespace brume {
namespace {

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
    add_vae(flux::Transformer::kPatch);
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
    return {{"pooled_text", clip_(tokens.at("token_ids"), 0, dtype_).pooled.to(DType::F32)},
            {"text", t5_(tokens.at("token_ids_2"), dtype_).to(DType::F32)}};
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

 private:
  [[nodiscard]] bool is_dev() const { return transformer_.config().embeds_guidance; }

  flux::Transformer transformer_;
  Clip clip_;
  T5Tokenizer tokenizer_;
  T5Encoder t5_;
  Index length_ = options_.max_caption_tokens.value_or(is_dev() ? 512 : 256);
};

}  // namespace

std::unique_ptr<Family> open_flux(const StoredModel& model, const Options& options, Purpose purpose) {
  return std::make_unique<Flux>(model, options, purpose);
}

}  // namespace brume
