#include "formats/single_file/layout.h"

#include <array>
#include <utility>

#include "base/error.h"

namespace brume::single_file {
namespace {

constexpr auto kMetadataVersion = "1";

}  // namespace

bool is_wan(std::optional<Kind> kind) { return kind == Kind::WanText || kind == Kind::WanImage; }

std::string_view name_of(Kind kind) {
  return std::array{"SD 1", "SD 2", "SDXL", "Flux", "Wan text-to-video", "Wan image-to-video"}.at(
      std::to_underlying(kind));
}

std::optional<Kind> kind_of(const ModelConfig& index, const std::function<ModelConfig()>& unet) {
  const std::string pipeline = index.string("_class_name", "");
  if (pipeline == "WanPipeline") return Kind::WanText;
  if (pipeline == "WanImageToVideoPipeline") return Kind::WanImage;
  if (pipeline.ends_with("FluxPipeline")) return Kind::Flux;
  if (pipeline.ends_with("StableDiffusionXLPipeline")) return Kind::Sdxl;
  if (!pipeline.ends_with("StableDiffusionPipeline")) return std::nullopt;
  return unet().flag("use_linear_projection", false) ? Kind::Sd2 : Kind::Sd1;
}

std::optional<Kind> kind_of(const StoredModel& model) {
  return kind_of(model.index, [&] { return model.part("unet").config; });
}

std::span<const Section> sections() {
  using enum Kind;
  static const std::vector<Section> all{
      {"model.diffusion_model.", "unet", Network::Unet, {Sd1, Sd2, Sdxl}},
      {"first_stage_model.", "vae", Network::Vae, {Sd1, Sd2, Sdxl}},
      {"cond_stage_model.transformer.", "text_encoder", Network::OpenClip, {Sd1}, true},
      {"cond_stage_model.model.", "text_encoder", Network::OpenClip, {Sd2}},
      {"conditioner.embedders.0.transformer.", "text_encoder", Network::OpenClip, {Sdxl}, true},
      {"conditioner.embedders.0.model.", "text_encoder", Network::OpenClip},  // SD Turbo
      {"conditioner.embedders.1.model.", "text_encoder_2", Network::OpenClip, {Sdxl}},
      // ComfyUI's Flux
      {"model.diffusion_model.", "transformer", Network::Flux},
      {"vae.", "vae", Network::Vae},
      {"text_encoders.clip_l.transformer.", "text_encoder", Network::OpenClip},
      {"text_encoders.t5xxl.transformer.", "text_encoder_2", std::nullopt},
      // ComfyUI's Wan
      {"model.diffusion_model.", "transformer", Network::WanTransformer},
      {"vae.", "vae", Network::WanVae},
      {"text_encoders.umt5xxl.transformer.", "text_encoder", std::nullopt},
      // One network alone
      {"visual.", "image_encoder", Network::ClipVision},
      {"", "transformer", Network::Flux, {Flux}},
      {"", "unet", Network::Unet},
      {"", "vae", Network::Vae},
      {"", "transformer", Network::WanTransformer, {WanText, WanImage}},
      {"", "vae", Network::WanVae},
      {"", "text_encoder", Network::Umt5},
  };
  return all;
}

std::string metadata_key(std::string_view what) { return "brume." + std::string(what); }

Metadata metadata_of(const StoredModel& model) {
  return {{metadata_key("version"), kMetadataVersion},
          {metadata_key("model_index"), model.index.text()},
          {metadata_key("scheduler"), model.scheduler.text()}};
}

std::optional<ModelConfig> recorded(const Metadata& metadata, const std::string& where,
                                    const std::string& what) {
  const auto version = metadata.find(metadata_key("version"));
  const auto text = metadata.find(metadata_key(what));
  if (version == metadata.end() || text == metadata.end()) return std::nullopt;
  if (version->second != kMetadataVersion) {
    fail<InputError>("{} was written by a later Brume: its metadata has version {:.20}. Update Brume.", where,
                     version->second);
  }
  return ModelConfig(text->second, std::format("{} (metadata {})", where, text->first));
}

}  // namespace brume::single_file
