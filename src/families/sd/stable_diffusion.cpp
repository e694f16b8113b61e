#include "families/sd/stable_diffusion.h"

#include "families/unet_family.h"

namespace brume {
namespace {

class StableDiffusion final : public UNetFamily {
 public:
  StableDiffusion(const StoredModel& model, const Options& options, Purpose purpose)
      : UNetFamily(model, options, purpose), clip_(add_clip("", options.clip_skip)) {
    add_vae_and_controlnet();
    refuse_options({"lightning_ckpt"});
    // diffusers' pipeline corrects these two in the files of early models.
    if (has_vae()) model_.scheduler = model_.scheduler.with("steps_offset", "1").with("clip_sample", "false");

    const UNetConfig& unet = unet_config();
    model.part("unet").config.require({{"addition_embed_type", "null"}});
    require_fit(unet.text_width == clip_.encoder.config().width, "unet", "cross_attention_dim",
                "the text encoder's hidden_size is", clip_.encoder.config().width);
  }

  [[nodiscard]] std::string describe() const override {
    return has_vae() ? "Stable Diffusion" : "Stable Diffusion in pixels";
  }

  [[nodiscard]] Arrays tokenize(std::span<const std::string> captions, Purpose purpose) const override {
    return {{"token_ids", clip_.tokenize(captions, clip_.pieces_for(captions, purpose))}};
  }

  [[nodiscard]] bool truncates(std::string_view caption) const override { return clip_.truncates(caption); }

  [[nodiscard]] NamedTensors encode_text(const NamedTensors& tokens) const override {
    const Tensor states = clip_(tokens.at("token_ids")).states;
    return {{"text", clip_.encoder.final_norm(states).to(DType::F32)}};
  }

  [[nodiscard]] Arrays to_record(const Arrays& sample) const override {
    return {{"moments", moments_of(sample)}, {"clip_embeddings", sample.at("text")}};
  }

  [[nodiscard]] Arrays from_record(const RecordTensors& record) const override {
    Arrays sample = distribution_of(record.at("moments", 3));
    sample["text"] = record.at("clip_embeddings", 2);
    return sample;
  }

 private:
  ClipTextModel clip_;
};

}  // namespace

std::unique_ptr<Family> open_stable_diffusion(const StoredModel& model, const Options& options,
                                              Purpose purpose) {
  return std::make_unique<StableDiffusion>(model, options, purpose);
}

PublishedShapes published_stable_diffusion() {
  constexpr auto kFirstUnet = R"({"cross_attention_dim": 768})";
  constexpr auto kSecondUnet = R"({"cross_attention_dim": 1024, "use_linear_projection": true})";
  constexpr auto kClipHuge = R"({"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 23})";
  const auto model = [](std::string_view unet, std::string_view clip) {
    return ModelShapes{{"unet", shapes_of<UNet, UNetConfig>(unet)},
                       {"text_encoder", shapes_of<ClipTextEncoder>(clip)}};
  };
  return {{"SD 1", model(kFirstUnet, kClipLarge)}, {"SD 2", model(kSecondUnet, kClipHuge)}};
}

}  // namespace brume
