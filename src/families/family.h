#pragma once

#include <deque>
#include <memory>
#include <span>

#include "config/options.h"
#include "diffusion/flow_steps.h"
#include "diffusion/objective.h"
#include "engine/compiled.h"
#include "families/autoencoder.h"
#include "families/component.h"
#include "families/exporting.h"
#include "formats/lora.h"
#include "formats/records/record_tensors.h"
#include "formats/video.h"
#include "models/detour.h"

namespace brume {

enum class Purpose : std::uint8_t { Training, Sampling };

// How guidance_scale reaches a model.
enum class GuidanceKind : std::uint8_t { ClassifierFree, Embedded, None };

// A model of one kind: how it encodes, conditions and denoises. Jobs know models only through this. Tensors
// have the batch first and the channels last, and are float32 where they cross this interface.
class Family {
 public:
  Family(StoredModel model, Options options, Purpose purpose);
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;
  virtual ~Family() = default;

  [[nodiscard]] virtual std::string describe() const = 0;
  [[nodiscard]] const ModelConfig& scheduler() const { return model_.scheduler; }
  [[nodiscard]] virtual FlowSteps flow_steps() const { return FlowSteps::Equal; }
  [[nodiscard]] virtual GuidanceKind guidance() const { return GuidanceKind::ClassifierFree; }
  [[nodiscard]] virtual bool zeroes_empty_negative_prompt() const { return false; }

  // Adds what this kind of model's training has of its own.
  virtual void adapt(ObjectiveOptions& /*objective*/) const {}

  // One sample's latents. An InputError names num_frames, or `key` for the sides, if the model cannot work at
  // that size.
  [[nodiscard]] Shape latent_shape(Extent extent, std::string_view key) const;
  [[nodiscard]] Extent extent_of(const Shape& latents) const;

  // The pixels to a latent along each side, and what a picture's sides must be a multiple of.
  [[nodiscard]] virtual Index downscale() const = 0;
  [[nodiscard]] virtual Index size_unit() const = 0;
  [[nodiscard]] virtual Index latent_channels() const = 0;

  // After a clip's first frame, which has a latent to itself. Unset for a model of still pictures.
  [[nodiscard]] virtual std::optional<Index> frames_per_latent() const { return std::nullopt; }
  [[nodiscard]] virtual Index default_frames() const { return 1; }
  // As height, width, resolution and num_frames give it.
  [[nodiscard]] Extent asked_extent(const Options& options) const;

  // In training, every batch gets the same length.
  [[nodiscard]] virtual Arrays tokenize(std::span<const std::string> captions, Purpose purpose) const = 0;
  [[nodiscard]] virtual bool truncates(std::string_view caption) const = 0;

  // Drops padding that does not change what encode_text gives.
  [[nodiscard]] virtual Arrays trimmed(Arrays tokens) const { return tokens; }

  // Tokens -> the denoiser's conditioning.
  [[nodiscard]] virtual NamedTensors encode_text(const NamedTensors& tokens) const = 0;
  // The rest of one picture's conditioning, without a batch axis.
  [[nodiscard]] virtual Arrays condition(const Geometry& /*geometry*/, double /*guidance*/) const {
    return {};
  }

  // What the autoencoder makes of a sample's first frame, for a model that continues pictures.
  [[nodiscard]] virtual TensorTypes first_frame_conditioning(Extent /*extent*/) const { return {}; }

  [[nodiscard]] virtual std::unique_ptr<Autoencoder> autoencoder(Engine& engine) const = 0;
  [[nodiscard]] virtual Tensor denoise(Tensor noisy_latents, Tensor timesteps,
                                       const NamedTensors& conditioning) const = 0;
  // Likewise, with `detour` in place of a transformer's blocks. Only families that take use_magcache can.
  [[nodiscard]] virtual Tensor denoise_by(const Detour& detour, const NamedTensors& inputs) const;

  // It then needs "control" among the conditioning: pixels in [-1, 1].
  [[nodiscard]] bool has_controlnet() const { return model_.parts.contains("controlnet"); }
  [[nodiscard]] DType dtype_of(Role role) const;  // that such networks compute in

  // One sample as the features of a MaxDiffusion record, and back. It has no batch axis, and holds what
  // the encoders give; on its way to a record, also its tokens and some drawn "latents".
  [[nodiscard]] virtual Arrays to_record(const Arrays& sample) const = 0;
  [[nodiscard]] virtual Arrays from_record(const RecordTensors& record) const = 0;

  // Changes what would not work for this kind of model.
  virtual void adapt_export(PartExport& /*planned*/) const {}
  // The folder of the model's makers, if ExportFormat::Original has one for it.
  [[nodiscard]] virtual std::optional<FolderLayout> original_layout() const { return std::nullopt; }

  [[nodiscard]] const std::deque<Component>& components() const { return components_; }
  [[nodiscard]] const StoredModel& pretrained() const { return model_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] ModelShapes shapes() const;

  // The model with the weights that train taken from `read`. It must not outlive this object.
  [[nodiscard]] StoredModel trained_model(const BufferReader& read) const;
  [[nodiscard]] Lora trained_lora(const BufferReader& read) const;

  // These two come before anything is traced. The first starts from lora_init, or from no change.
  void add_own_lora();
  void apply_lora(StoredTensors file, double strength);

  // Whether the chosen frozen networks' weights are streamed. It holds for what is traced and loaded later.
  void set_streamed(const std::function<bool(const Component&)>& chosen, bool streamed);

  // While it lives, traces are of a training step: with dropout and 8-bit floats, if the options ask for
  // them.
  class Learning {
   public:
    explicit Learning(Family& family) : family_(&family) { family.set_learning(true); }
    Learning(const Learning&) = delete;
    Learning& operator=(const Learning&) = delete;
    ~Learning() { family_->set_learning(false); }

   private:
    Family* family_;
  };

 protected:
  // Adds a component for one of the model's parts, and gives the place to build it at.
  Scope add_denoiser(const std::string& part);
  Scope add_controlnet();
  Scope add_text_encoder(const std::string& part, bool can_train = true);
  Scope add_frozen(Role role, const std::string& part, const std::string& name,
                   std::function<StoredTensors()> stored);

  // The VAE's two halves are components of their own, since they are needed at different times.
  Scope add_vae_half(Role role);

  // An InputError says that another part needs `key` of this part's configuration to suit `value`.
  void require_fit(bool fits, const std::string& part, std::string_view key, std::string_view other,
                   Index value) const;
  // An InputError refuses these options, which this family has no use for, unless they are at their defaults.
  void refuse_options(std::initializer_list<std::string_view> keys) const;

  StoredModel model_;
  Options options_;
  bool is_learning_ = false;

 private:
  void set_learning(bool learning);
  Scope add_network(Role role, const std::string& part, bool may_train, bool fresh);

  Purpose purpose_;
  std::deque<Component> components_;
  Lora own_lora_;  // as it starts. Layers that start afresh have only their scales.
};

// The model that the options name, with the parts and settings that they replace.
[[nodiscard]] StoredModel open_pretrained(const Options& options);
[[nodiscard]] StoredModel with_replacements(StoredModel model, const Options& options);

// Builds whichever family the model is of, with the LoRAs and the ControlNet that the options name. It reads
// no model weights.
[[nodiscard]] std::unique_ptr<Family> open_family(const StoredModel& model, const Options& options,
                                                  Purpose purpose);

}  // namespace brume
