#include "families/sdxl/sdxl.h"

#include <array>

#include "base/log.h"
#include "families/unet_family.h"

namespace brume {
namespace {

constexpr Index kTimeIds = 6;

class Sdxl final : public UNetFamily {
 public:
  Sdxl(const StoredModel& model, const Options& options, Purpose purpose)
      : UNetFamily(model, options, purpose),
        first_(add_clip("", skipped_)),
        second_(add_clip("_2", skipped_, /*projects=*/true)) {
    add_vae_and_controlnet();
    const UNetConfig& unet = unet_config();
    const Index width = first_.encoder.config().width + second_.encoder.config().width;
    require_fit(unet.text_width == width, "unet", "cross_attention_dim",
                "the text encoders' hidden sizes add up to", width);
    if (!unet.addition) model.part("unet").config.refuse("addition_embed_type", "SDXL needs text_time");
    const Index added = second_.encoder.config().projected_width + kTimeIds * unet.addition->waves.width;
    require_fit(unet.addition->width == added, "unet", "projection_class_embeddings_input_dim",
                "the pooled text and the time ids make", added);
    require_fit(first_.tokenizer.length() == second_.tokenizer.length(), "text_encoder_2",
                "max_position_embeddings", "both tokenizers need a model_max_length of",
                first_.tokenizer.length());
  }

  [[nodiscard]] std::string describe() const override { return "Stable Diffusion XL"; }

  [[nodiscard]] bool zeroes_empty_negative_prompt() const override {
    return model_.index.flag("force_zeros_for_empty_prompt", true);
  }

  [[nodiscard]] Arrays tokenize(std::span<const std::string> captions, Purpose purpose) const override {
    const Index count = first_.pieces_for(captions, purpose);
    return {{"token_ids", first_.tokenize(captions, count)},
            {"token_ids_2", second_.tokenize(captions, count)}};
  }

  [[nodiscard]] bool truncates(std::string_view caption) const override { return first_.truncates(caption); }

  [[nodiscard]] NamedTensors encode_text(const NamedTensors& tokens) const override {
    const Tensor first = first_(tokens.at("token_ids")).states;
    const auto [second, pooled] = second_(tokens.at("token_ids_2"));
    return {{"text", concat({first, second}, -1).to(DType::F32)}, {"pooled_text", pooled.to(DType::F32)}};
  }

  [[nodiscard]] Arrays condition(const Geometry& geometry, double /*guidance*/) const override {
    const auto& [original, top, left, framed] = geometry;
    const Shape ids{original.height, original.width, top, left, framed.height, framed.width};
    return {{"time_ids", Array::of({kTimeIds}, ids).to(DType::F32)}};
  }

  // The moments are an addition to MaxDiffusion's record, whose latents have been drawn once and for all.
  [[nodiscard]] Arrays to_record(const Arrays& sample) const override {
    return {{"pixel_values", sample.at("latents").transpose({2, 0, 1})},
            {"input_ids", stack(std::array{sample.at("token_ids"), sample.at("token_ids_2")})},
            {"prompt_embeds", sample.at("text")},
            {"text_embeds", sample.at("pooled_text")},
            {"moments", moments_of(sample)},
            {"time_ids", sample.at("time_ids")}};
  }

  [[nodiscard]] Arrays from_record(const RecordTensors& record) const override {
    Arrays sample{{"text", record.at("prompt_embeds", 2)}, {"pooled_text", record.at("text_embeds", 1)}};
    sample.merge(record.has("moments") ? distribution_of(record.at("moments", 3))
                                       : Arrays{{"mean", record.at("pixel_values", 3).transpose({1, 2, 0})}});
    if (record.has("time_ids")) sample["time_ids"] = record.at("time_ids", 1);
    return sample;
  }

  // The VAE's activations overflow float16. Only a folder can tell programs to run it in another type.
  void adapt_export(PartExport& planned) const override {
    if (planned.part != "vae" || planned.dtype != DType::F16) return;
    if (planned.format == ExportFormat::SingleFile) {
      log::info("SDXL's VAE keeps its own type, because it overflows float16.");
      planned.dtype.reset();
    } else {
      planned.config = planned.config.with("force_upcast", "true");
    }
  }

 private:
  Index skipped_ = options_.clip_skip + 1;  // it never uses the last layer
  ClipTextModel first_;
  ClipTextModel second_;
};

}  // namespace

std::unique_ptr<Family> open_sdxl(const StoredModel& model, const Options& options, Purpose purpose) {
  return std::make_unique<Sdxl>(model, options, purpose);
}

PublishedShapes published_sdxl() {
  constexpr auto kUnet = R"({"cross_attention_dim": 2048, "use_linear_projection": true,
      "block_out_channels": [320, 640, 1280], "transformer_layers_per_block": [1, 2, 10],
      "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"],
      "up_block_types": ["CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"],
      "addition_embed_type": "text_time"})";
  constexpr auto kClipGiant =
      R"({"hidden_size": 1280, "intermediate_size": 5120, "num_hidden_layers": 32, "projection_dim": 1280})";
  const ModelShapes base{{"unet", shapes_of<UNet, UNetConfig>(kUnet)},
                         {"text_encoder", shapes_of<ClipTextEncoder>(kClipLarge)},
                         {"text_encoder_2", shapes_of<ClipTextEncoder>(kClipGiant, /*projects=*/true)}};
  return {{"SDXL", base}};
}

}  // namespace brume
