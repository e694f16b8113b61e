#include "families/wan/wan.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "families/wan/autoencoder.h"
#include "formats/t5_tokenizer.h"
#include "formats/tensor_names.h"
#include "formats/wan_folder.h"
#include "formats/wan_prompt.h"
#include "models/t5.h"
#include "models/wan_transformer.h"

namespace brume {
namespace {

// Between a record's [channels, frames, height, width] and ours.
Array to_stored(const Array& latents) { return latents.transpose({3, 0, 1, 2}); }
Array from_stored(const Array& latents) { return latents.transpose({1, 2, 3, 0}); }

class Wan final : public Family {
 public:
  Wan(const StoredModel& model, const Options& options, Purpose purpose)
      : Family(model, options, purpose),
        transformer_(add_denoiser("transformer"), wan::Transformer::Config(model.part("transformer").config)),
        tokenizer_(model.tokenizer("tokenizer")),
        t5_(add_text_encoder("text_encoder", /*can_train=*/false),
            T5Encoder::Config(model.part("text_encoder").config)),
        pixels_(add_pixel_networks()) {
    refuse_options({"clip_skip", "prediction_type", "diffusion_scheduler_config", "train_guidance_scale",
                    "train_text_encoder", "time_shift", "base_shift", "max_shift"});
    if (!pixels_.vision) refuse_options({"image_url"});
    if (!FlowSchedule::is_named_by(model.scheduler))
      model.scheduler.refuse("_class_name", "Wan needs a scheduler of flows: UniPC or FlowMatchEuler");
    if (options.height && options.width && options.given("resolution") && !is_default(options, "resolution"))
      log::warn("resolution has no effect on a video model while height and width are set.");
    check_parts();
  }

  [[nodiscard]] std::string describe() const override {
    return continues_pictures() ? "Wan 2.1 image-to-video" : "Wan 2.1 text-to-video";
  }

  [[nodiscard]] FlowSteps flow_steps() const override { return FlowSteps::ToLeastTime; }

  void adapt(ObjectiveOptions& objective) const override {
    objective.favours_middle = !options_.disable_training_weights;
    if (!objective.timestep_sampling) objective.timestep_sampling = TimestepSampling::UniformShifted;
  }

  [[nodiscard]] Index downscale() const override { return pixels_.config.downscale(); }
  [[nodiscard]] Index size_unit() const override {
    const Shape& patch = transformer_.config().patch;
    return downscale() * std::lcm(patch[1], patch[2]);
  }
  [[nodiscard]] Index latent_channels() const override { return pixels_.config.latent_channels; }
  [[nodiscard]] std::optional<Index> frames_per_latent() const override {
    return pixels_.config.frames_per_latent();
  }
  [[nodiscard]] Index default_frames() const override { return 81; }

  [[nodiscard]] Arrays tokenize(std::span<const std::string> captions, Purpose /*purpose*/) const override {
    std::vector<std::int32_t> ids;
    std::vector<std::int32_t> counts;
    for (const std::string& caption : captions) {
      const std::string text = clean_wan_prompt(caption);
      ids.append_range(tokenizer_.encode(text, length_));
      counts.push_back(static_cast<std::int32_t>(std::min(tokenizer_.count(text), length_)));
    }
    return {{"token_ids", Array::of({std::ssize(captions), length_}, ids)},
            {"token_counts", Array::of({std::ssize(captions)}, counts)}};
  }

  [[nodiscard]] bool truncates(std::string_view caption) const override {
    return tokenizer_.count(clean_wan_prompt(caption)) > length_;
  }

  // UMT5 does not see the padding, which is most of a caption's places. Few lengths mean few programs.
  [[nodiscard]] Arrays trimmed(Arrays tokens) const override {
    const auto longest =
        static_cast<std::uint32_t>(std::ranges::max(tokens.at("token_counts").values<std::int32_t>()));
    const Index kept = std::min<Index>(std::bit_ceil(std::max(longest, 32U)), length_);
    Array& ids = tokens.at("token_ids");
    std::vector<std::int32_t> starts;
    for (Index row = 0; row < ids.shape()[0]; ++row)
      starts.append_range(ids.row(row).values<std::int32_t>().first(kept));
    ids = Array::of({ids.shape()[0], kept}, starts);
    return tokens;
  }

  [[nodiscard]] NamedTensors encode_text(const NamedTensors& tokens) const override {
    const Tensor text =
        t5_(tokens.at("token_ids"), dtype_of(Role::TextEncoder), tokens.at("token_counts")).to(DType::F32);
    if (text.dim(1) == length_) return {{"text", text}};
    const Tensor padding =
        text.graph().fill(0, {DType::F32, {text.dim(0), length_ - text.dim(1), text.dim(2)}});
    return {{"text", concat({text, padding}, 1)}};
  }

  [[nodiscard]] TensorTypes first_frame_conditioning(Extent extent) const override {
    if (!pixels_.vision) return {};
    const ClipVisionEncoder::Config& vision = pixels_.vision->encoder.config();
    Shape condition = latent_shape(extent, "Each of height and width");
    condition.back() = pixels_.condition_channels();
    return {{"condition", {DType::F32, condition}},
            {"image_embeds", {DType::F32, {vision.tokens(), vision.width}}}};
  }

  [[nodiscard]] std::unique_ptr<Autoencoder> autoencoder(Engine& engine) const override {
    return wan::make_autoencoder(engine, pixels_, dtype_of(Role::ImageEncoder), options_.vae_tile_size);
  }

  [[nodiscard]] Tensor denoise(Tensor noisy_latents, Tensor timesteps,
                               const NamedTensors& conditioning) const override {
    return transformer_(inputs_of(noisy_latents, timesteps, conditioning)).to(DType::F32);
  }

  [[nodiscard]] Tensor denoise_by(const Detour& detour, const NamedTensors& inputs) const override {
    return transformer_(inputs_of(inputs.at("noisy_latents"), inputs.at("timesteps"), inputs), detour)
        .to(DType::F32);
  }

  // MaxDiffusion has no records for image-to-video, so the last two are an addition.
  [[nodiscard]] Arrays to_record(const Arrays& sample) const override {
    Arrays record{{"latents", to_stored(sample.at("latents"))}, {"encoder_hidden_states", sample.at("text")}};
    if (continues_pictures())
      record.insert(
          {{"condition", to_stored(sample.at("condition"))}, {"image_embeds", sample.at("image_embeds")}});
    return record;
  }

  [[nodiscard]] Arrays from_record(const RecordTensors& record) const override {
    Arrays sample{{"mean", from_stored(record.at("latents", 4))},
                  {"text", record.at("encoder_hidden_states", 2)}};
    if (!continues_pictures()) return sample;
    if (!record.has("condition"))
      fail<InputError>(
          "It has nothing of its first frame. Preprocess the videos with the image-to-video model.");
    sample.insert({{"condition", from_stored(record.at("condition", 4))},
                   {"image_embeds", record.at("image_embeds", 2)}});
    return sample;
  }

  // The makers' program runs the VAE in float32 alone, and does not convert it.
  void adapt_export(PartExport& planned) const override {
    if (planned.part == "vae" && planned.format == ExportFormat::Original) planned.dtype = DType::F32;
  }

  [[nodiscard]] std::optional<FolderLayout> original_layout() const override {
    return FolderLayout{wan_folder::write, "config.json"};
  }

 private:
  [[nodiscard]] bool continues_pictures() const { return transformer_.config().image_width > 0; }

  [[nodiscard]] wan::Transformer::Inputs inputs_of(Tensor noisy_latents, Tensor timesteps,
                                                   const NamedTensors& conditioning) const {
    wan::Transformer::Inputs in{noisy_latents.to(dtype_), timesteps, conditioning.at("text").to(dtype_)};
    if (continues_pictures()) {
      in.latents = concat({in.latents, conditioning.at("condition").to(dtype_)}, -1);
      in.image = conditioning.at("image_embeds").to(dtype_);
    }
    // A flow's timestep is a random float that depends only on the seed, the step and the place in the batch.
    if (is_learning_ && options_.dropout > 0) in.dropout = {options_.dropout, bitcast(timesteps, DType::U32)};
    return in;
  }

  wan::PixelNetworks add_pixel_networks() {
    const wan::VaeConfig config(model_.part("vae").config);
    wan::PixelNetworks networks{
        config, {add_vae_half(Role::ImageEncoder), config}, {add_vae_half(Role::ImageDecoder), config}};
    if (!continues_pictures()) return networks;
    const StoredPart& part = model_.part("image_encoder");
    const ClipVisionEncoder::Config vision(part.config);
    // Nothing uses the projection, which files have or lack whatever class they name.
    const auto stored = [tensors = part.tensors] {
      return renamed(tensors(), [](const std::string& name) {
        return name.starts_with("visual_projection.") ? std::nullopt : std::optional(name);
      });
    };
    networks.vision = {
        {add_frozen(Role::ImageEncoder, "image_encoder", "image_encoder", stored), vision},
        {read_config(model_.tokenizer("image_processor"), "preprocessor_config.json"), vision.side}};
    return networks;
  }

  void check_parts() const {
    const wan::Transformer::Config& config = transformer_.config();
    const auto require = [&](std::string_view key, Index own, std::string_view other, Index value) {
      require_fit(own == value, "transformer", key, other, value);
    };
    require("in_channels", config.in_channels, "the VAE's latents need",
            latent_channels() + (continues_pictures() ? pixels_.condition_channels() : 0));
    require("out_channels", config.out_channels, "the VAE's z_dim is", latent_channels());
    require("text_dim", config.text_width, "UMT5's d_model is", t5_.config().width);
    require("patch_size", config.patch[0],
            "a clip may have any number of latents, so its first number must be", 1);
    if (pixels_.vision)
      require("image_dim", config.image_width, "CLIP's hidden_size is",
              pixels_.vision->encoder.config().width);
    require_fit(t5_.config().vocabulary >= tokenizer_.vocabulary_size(), "text_encoder", "vocab_size",
                "the tokenizer's is", tokenizer_.vocabulary_size());
  }

  wan::Transformer transformer_;
  T5Tokenizer tokenizer_;
  T5Encoder t5_;
  wan::PixelNetworks pixels_;
  DType dtype_ = dtype_of(Role::Denoiser);
  Index length_ = options_.max_caption_tokens.value_or(512);
};

}  // namespace

std::unique_ptr<Family> open_wan(const StoredModel& model, const Options& options, Purpose purpose) {
  return std::make_unique<Wan>(model, options, purpose);
}

PublishedShapes published_wan() {
  const auto model = [](std::string_view settings) {
    return ModelShapes{{"transformer", shapes_of<wan::Transformer>(settings)}};
  };
  return {
      {"Wan 1.3B", model(R"({"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 30})")},
      {"Wan 14B", model("{}")},
      {"Wan image-to-video", model(R"({"in_channels": 36, "image_dim": 1280, "added_kv_proj_dim": 5120})")}};
}

}  // namespace brume
