#include "families/family.h"

#include <utility>

#include "base/error.h"
#include "formats/tensor_names.h"
#include "models/vae.h"
#include "nn/float8.h"

namespace brume {

Family::Family(StoredModel model, Options options, Purpose purpose)
    : model_(std::move(model)), options_(std::move(options)), purpose_(purpose) {}

DType Family::dtype_of(Role role) const {
  if (role == Role::Denoiser) return options_.activations_dtype;
  return (role == Role::TextEncoder ? options_.text_encoder_dtype : options_.vae_dtype)
      .value_or(options_.activations_dtype);
}

Tensor Family::denoise_by(const Detour& /*detour*/, const NamedTensors& /*inputs*/) const {
  fail("{} has no blocks that can be skipped.", describe());
}

Scope Family::add_network(Role role, const std::string& part, bool may_train, bool fresh) {
  const bool training = purpose_ == Purpose::Training;
  Parameters::Storage storage{.dtype = options_.weights_dtype};
  if (!training || !may_train || options_.trains_lora()) {
    using enum Options::Frozen;
    const std::optional<Options::Frozen> asked = options_.frozen_weights_dtype;
    storage = {.dtype = dtype_of(role), .frozen = true, .quantized = asked == Int8};
    if (asked && asked != Int8) storage.dtype = asked == Float32 ? DType::F32 : DType::BF16;
  }
  Component& component =
      components_.emplace_back(role, part, Parameters(part, storage), model_.part(part).tensors);
  component.may_train = may_train;
  if (training && fresh) component.stored = nullptr;
  return component.parameters.root();
}

Scope Family::add_denoiser(const std::string& part) {
  return add_network(Role::Denoiser, part, true, options_.train_new_unet);
}

Scope Family::add_controlnet() { return add_network(Role::Denoiser, "controlnet", false, false); }

Scope Family::add_text_encoder(const std::string& part, bool can_train) {
  return add_network(Role::TextEncoder, part, can_train && options_.train_text_encoder,
                     can_train && options_.train_new_text_encoder);
}

Scope Family::add_frozen(Role role, const std::string& part, const std::string& name,
                         std::function<StoredTensors()> stored) {
  const Parameters::Storage storage{.dtype = options_.vae_weights_dtype.value_or(dtype_of(role)),
                                    .frozen = true};
  return components_.emplace_back(role, part, Parameters(name, storage), std::move(stored)).parameters.root();
}

Scope Family::add_vae_half(Role role) {
  const bool decoder = role == Role::ImageDecoder;
  const auto stored = [tensors = model_.part("vae").tensors, decoder] {
    return renamed(tensors(), [&](const std::string& name) {
      return vae::is_of_decoder(name) == decoder ? std::optional(name) : std::nullopt;
    });
  };
  return add_frozen(role, "vae", decoder ? "vae_decoder" : "vae_encoder", stored);
}

void Family::set_streamed(const std::function<bool(const Component&)>& chosen, bool streamed) {
  for (Component& component : components_) {
    if (component.trains() || component.kind != Component::Kind::Network || !chosen(component)) continue;
    for (Parameter& parameter : component.parameters.all())
      parameter.buffer.streamed = streamed && parameter.spec.multiplies && parameter.type.dtype != DType::U8;
  }
}

void Family::set_learning(bool learning) {
  is_learning_ = learning;
  for (Component& component : components_)
    if (component.role == Role::Denoiser && component.kind == Component::Kind::Network)
      set_float8(component.parameters, learning && options_.quantization == Options::Quantization::Float8);
}

Shape Family::latent_shape(Extent extent, std::string_view key) const {
  const auto [height, width] = extent.size;
  for (const Index side : {height, width}) {
    if (side % size_unit() != 0)
      fail<InputError>("{} must be a multiple of {} for this model, and {} is not. Try {}.", key, size_unit(),
                       side, round_up(side, size_unit()));
  }
  Shape shape{height / downscale(), width / downscale(), latent_channels()};
  if (const std::optional<Index> step = frames_per_latent()) {
    const Index later = (extent.frames - 1) / *step;
    if (1 + (later * *step) != extent.frames)
      fail<InputError>(
          "num_frames must be one more than a multiple of {} for this model, and {} is not. Try {} or {}.",
          *step, extent.frames, 1 + (later * *step), 1 + ((later + 1) * *step));
    shape.insert(shape.begin(), 1 + later);
  }
  return shape;
}

Extent Family::extent_of(const Shape& latents) const {
  return {{latents.end()[-3] * downscale(), latents.end()[-2] * downscale()},
          1 + ((latents[0] - 1) * frames_per_latent().value_or(0))};
}

Extent Family::asked_extent(const Options& options) const {
  return {{options.height.value_or(options.resolution), options.width.value_or(options.resolution)},
          frames_per_latent() ? options.num_frames.value_or(default_frames()) : 1};
}

void Family::require_fit(bool fits, const std::string& part, std::string_view key, std::string_view other,
                         Index value) const {
  if (!fits) model_.part(part).config.refuse(key, std::format("{} {}", other, value));
}

void Family::refuse_options(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys)
    if (!is_default(options_, key))
      fail<InputError>("{} does not apply to {}, which {} is. Leave it unset.", key, describe(), model_.name);
}

ModelShapes Family::shapes() const {
  ModelShapes shapes;
  for (const Component& component : components_)
    if (component.kind == Component::Kind::Network)
      shapes[component.part].merge(component.parameters.stored_types());
  return shapes;
}

StoredModel Family::trained_model(const BufferReader& read) const {
  StoredModel model = model_;
  for (const Component& component : components_) {
    if (!component.trains() || component.kind != Component::Kind::Network) continue;
    auto& [config, tensors] = model.parts.at(component.part);
    tensors = [&component, read] { return component.parameters.stored(read); };
    // transformers loads weights in the type that these keys give, which would round the training away.
    for (const auto* key : {"dtype", "torch_dtype"})
      if (config.has(key)) config = config.with(key, R"("float32")");
  }
  return model;
}

}  // namespace brume
