#include "families/sd/stable_diffusion.h"

#include "base/error.h"
#include "config/values.h"
#include "formats/clip_tokenizer.h"
#include "models/clip_text.h"
#include "models/unet.h"
#include "models/vae.h"

namespace brume {
namespace {

constexpr auto kDiffusersWeights = "diffusion_pytorch_model.safetensors";

std::optional<std::string> unchanged(const std::string& name) { return name; }

ModelConfig read_config(const ModelFolder& folder, std::string_view file) {
  return {folder.read(file), folder.describe(file)};
}

std::optional<ModelFolder> find_vae(const ModelFolder& model, const ModelConfig& index,
                                    const Options& options) {
  if (!options.vae) return index.has("vae") ? std::optional(model / "vae") : std::nullopt;
  const ModelFolder folder = ModelFolder::open(*options.vae, {.token = options.hf_access_token.value_or("")});
  return folder.contains("vae/config.json") ? folder / "vae" : folder;
}

class StableDiffusion final : public Family {
 public:
  StableDiffusion(const ModelFolder& folder, const Options& options, Purpose purpose)
      : dtype_(options.activations_dtype),
        index_(read_config(folder, "model_index.json")),
        scheduler_(read_config(folder, "scheduler/scheduler_config.json")),
        tokenizer_folder_(folder / "tokenizer"),
        tokenizer_(tokenizer_folder_),
        unet_folder_(folder / "unet"),
        text_folder_(folder / "text_encoder"),
        vae_folder_(find_vae(folder, index_, options)) {
    if (options.prediction_type)
      scheduler_ =
          scheduler_.with("prediction_type",
                          std::format("{:?}", Codec<Options::Prediction>::write(*options.prediction_type)));

    // diffusers' pipeline corrects these two in the files of early models.
    if (vae_folder_) scheduler_ = scheduler_.with("steps_offset", "1").with("clip_sample", "false");

    const bool training = purpose == Purpose::Training;
    const auto add = [&](Role role, const char* name, ComponentFolder& source, const Renaming& rename,
                         bool trains = false, bool fresh = false) {
      const Parameters::Storage storage{.dtype = trains ? options.weights_dtype : dtype_, .frozen = !trains};
      return components_.emplace_back(role, Parameters(name, storage), &source, rename, fresh)
          .parameters.root();
    };
    unet_.emplace(
        add(Role::Denoiser, "unet", unet_folder_, unchanged, training, training && options.train_new_unet),
        UNetConfig(unet_folder_.config()));
    text_encoder_.emplace(
        add(Role::TextEncoder, "text_encoder", text_folder_, ClipTextEncoder::native_name,
            training && options.train_text_encoder, training && options.train_new_text_encoder),
        ClipTextEncoder::Config(text_folder_.config()));
    if (vae_folder_) {
      vae_.emplace(vae_folder_->config());
      encoder_.emplace(add(Role::ImageEncoder, "vae_encoder", *vae_folder_, vae::encoder_name), *vae_);
      decoder_.emplace(add(Role::ImageDecoder, "vae_decoder", *vae_folder_, vae::decoder_name), *vae_);
    }
    check_that_parts_fit();
    // Small as they are, these must not be found missing when the run is over.
    if (training)
      for (const std::string& file : tokenizer_folder_.list())
        tokenizer_files_[file] = tokenizer_folder_.read(file);
  }

  [[nodiscard]] std::string describe() const override {
    return vae_ ? "Stable Diffusion" : "Stable Diffusion in pixels";
  }
  [[nodiscard]] const ModelConfig& scheduler() const override { return scheduler_; }

  [[nodiscard]] Shape latent_shape(Index height, Index width, std::string_view key) const override {
    const Index factor = vae_ ? vae_->downscale() : 1;
    for (const Index side : {height, width}) {
      if (side % factor != 0)
        fail<InputError>("{} must be a multiple of {} for this model, and {} is not. Try {}.", key, factor,
                         side, round_up(side, factor));
    }
    return {height / factor, width / factor, unet_->config().in_channels};
  }

  [[nodiscard]] Arrays tokenize(std::string_view caption) const override {
    return {{"token_ids", Array::of({tokenizer_.length()}, tokenizer_.encode(caption))}};
  }

  [[nodiscard]] bool truncates(std::string_view caption) const override {
    return tokenizer_.count(caption) > tokenizer_.length();
  }

  [[nodiscard]] NamedTensors encode_text(const NamedTensors& tokens) const override {
    return {{"text", (*text_encoder_)(tokens.at("token_ids"), dtype_).to(DType::F32)}};
  }

  [[nodiscard]] NamedTensors encode_pixels(Tensor pixels) const override {
    if (!vae_) return {{"mean", pixels}};
    const Tensors moments =
        split((*encoder_)(pixels.to(dtype_)).to(DType::F32), -1, Shape(2, vae_->latent_channels));
    const Tensor log_variance = minimum(maximum(moments[1], -30), 20);
    return {{"mean", moments[0] * vae_->scaling_factor},
            {"deviation", exp(log_variance * 0.5) * vae_->scaling_factor}};
  }

  [[nodiscard]] Tensor decode(Tensor latents) const override {
    return vae_ ? (*decoder_)((latents / vae_->scaling_factor).to(dtype_)).to(DType::F32) : latents;
  }

  [[nodiscard]] Tensor denoise(Tensor noisy_latents, Tensor timesteps,
                               const NamedTensors& conditioning) const override {
    return (*unet_)(noisy_latents.to(dtype_), timesteps, conditioning.at("text").to(dtype_)).to(DType::F32);
  }

  void save(Engine& engine, const Path& folder) override {
    save_component(engine, components_[0], folder / "unet" / kDiffusersWeights);
    save_component(engine, components_[1], folder / "text_encoder/model.safetensors");
    if (vae_folder_) {
      write_file(folder / "vae/config.json", vae_folder_->config().text());
      vae_folder_->copy_weights(folder / "vae" / kDiffusersWeights, vae::native_name);
    }
    for (const auto& [file, contents] : tokenizer_files_) write_file(folder / "tokenizer" / file, contents);
    write_file(folder / "scheduler/scheduler_config.json", scheduler_.text());

    // The safety checker is a gigabyte that training neither uses nor downloads.
    ModelConfig index =
        index_.with("_class_name", R"("StableDiffusionPipeline")").with("requires_safety_checker", "false");
    for (const auto* absent : {"safety_checker", "feature_extractor", "image_encoder"})
      index = index.with(absent, "[null, null]");
    index = index.with("unet", R"(["diffusers", "UNet2DConditionModel"])")
                .with("text_encoder", R"(["transformers", "CLIPTextModel"])");
    if (vae_) index = index.with("vae", R"(["diffusers", "AutoencoderKL"])");
    write_file(folder / "model_index.json", index.text());
  }

 private:
  static void save_component(Engine& engine, const Component& component, const Path& file) {
    ModelConfig config = component.folder->config();
    if (!component.trains()) {
      component.folder->copy_weights(file, component.rename);
    } else {
      component.parameters.save(engine, file);
      // transformers loads weights in the type that these keys give, which would round the training away.
      for (const auto* key : {"dtype", "torch_dtype"})
        if (config.has(key)) config = config.with(key, R"("float32")");
    }
    write_file(file.parent_path() / "config.json", config.text());
  }

  void check_that_parts_fit() const {
    const UNetConfig& unet = unet_->config();
    const ClipTextEncoder::Config& text = text_encoder_->config();
    const auto require = [](bool fits, const ComponentFolder& part, std::string_view key,
                            std::string_view other, Index value) {
      if (!fits) part.config().refuse(key, std::format("{} {}", other, value));
    };
    const Index channels = vae_ ? vae_->latent_channels : 3;
    const std::string_view source =
        vae_ ? "the VAE's latent channels are" : "the model has no VAE, and a picture's channels are";
    require(unet.in_channels == channels, unet_folder_, "in_channels", source, channels);
    require(unet.out_channels == channels, unet_folder_, "out_channels", source, channels);
    require(unet.text_width == text.width, unet_folder_, "cross_attention_dim",
            "the text encoder's hidden_size is", text.width);
    require(text.vocabulary >= tokenizer_.vocabulary_size(), text_folder_, "vocab_size", "the tokenizer's is",
            tokenizer_.vocabulary_size());
    require(text.positions >= tokenizer_.length(), text_folder_, "max_position_embeddings",
            "the tokenizer's model_max_length is", tokenizer_.length());
  }

  DType dtype_;
  ModelConfig index_;
  ModelConfig scheduler_;
  ModelFolder tokenizer_folder_;
  ClipTokenizer tokenizer_;
  std::map<std::string, std::string> tokenizer_files_;
  ComponentFolder unet_folder_;
  ComponentFolder text_folder_;
  std::optional<ComponentFolder> vae_folder_;
  std::optional<UNet> unet_;
  std::optional<ClipTextEncoder> text_encoder_;
  std::optional<vae::Config> vae_;
  std::optional<vae::Encoder> encoder_;
  std::optional<vae::Decoder> decoder_;
};

}  // namespace

std::unique_ptr<Family> open_stable_diffusion(const ModelFolder& folder, const Options& options,
                                              Purpose purpose) {
  return std::make_unique<StableDiffusion>(folder, options, purpose);
}

}  // namespace brume
