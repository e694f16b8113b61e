#include "families/family.h"

#include <utility>

#include "base/error.h"

namespace brume {

Family::Family(StoredModel model, Options options, Purpose purpose)
    : model_(std::move(model)), options_(std::move(options)), purpose_(purpose) {}

Scope Family::add_network(Role role, const std::string& part, bool may_train, bool fresh) {
  const bool training = purpose_ == Purpose::Training;
  Parameters::Storage storage{.dtype = options_.weights_dtype};
  if (!training || !may_train || options_.trains_lora()) {
    using enum Options::Frozen;
    const std::optional<Options::Frozen> asked = options_.frozen_weights_dtype;
    storage = {.dtype = options_.activations_dtype, .frozen = true, .quantized = asked == Int8};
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

Scope Family::add_text_encoder(const std::string& part, bool can_train) {
  return add_network(Role::TextEncoder, part, can_train && options_.train_text_encoder,
                     can_train && options_.train_new_text_encoder);
}

Scope Family::add_frozen(Role role, const std::string& part, const std::string& name,
                         std::function<StoredTensors()> stored) {
  const Parameters::Storage storage{.dtype = options_.activations_dtype, .frozen = true};
  return components_.emplace_back(role, part, Parameters(name, storage), std::move(stored)).parameters.root();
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
