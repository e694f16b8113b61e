// A family's LoRAs: which layers they adapt, and how they pass between files and parameters.
#include <algorithm>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "config/spelling.h"
#include "families/family.h"
#include "formats/lora/offsets.h"
#include "nn/adapters.h"

namespace brume {
namespace {

using Layers = Lora::mapped_type;

bool is_adaptable(const Component& component) {
  return component.kind == Component::Kind::Network &&
         (component.role == Role::Denoiser || component.role == Role::TextEncoder);
}

bool is_named_by(const Parameter& weight, const std::string& target) {
  return weight.spec.multiplies && ("." + layer_of(weight)).ends_with("." + target);
}

std::vector<Parameter*> targets_in(Parameters& network, const std::vector<std::string>& targets) {
  std::vector<Parameter*> named;
  std::vector<Parameter*> usual;
  for (Parameter& weight : network.all()) {
    if (std::ranges::any_of(targets, [&](const std::string& name) { return is_named_by(weight, name); }))
      named.push_back(&weight);
    if (is_of_transformer_layer(weight)) usual.push_back(&weight);
  }
  return named.empty() ? usual : named;
}

void check_targets(const std::deque<Component>& components, const std::vector<std::string>& targets) {
  std::set<std::string> unmatched(std::from_range, targets);
  std::set<std::string> endings;
  bool names_denoiser = targets.empty();
  for (const Component& component : components) {
    for (const Parameter& weight : component.parameters.all()) {
      if (!component.may_train || !weight.spec.multiplies) continue;
      const std::string layer = "." + layer_of(weight);
      endings.insert(layer.substr(layer.rfind('.', layer.find_last_not_of(".0123456789")) + 1));
      for (const std::string& target :
           targets | std::views::filter([&](auto& name) { return is_named_by(weight, name); })) {
        unmatched.erase(target);
        names_denoiser = names_denoiser || component.role == Role::Denoiser;
      }
    }
  }
  const std::vector<std::string> names(std::from_range, endings);
  if (!unmatched.empty())
    fail<InputError>(
        "lora_targets has '{:.80}', which is no layer that trains. The nearest is {}, and layers end in {}.",
        *unmatched.begin(), nearest_name(*unmatched.begin(), names), joined(names));
  if (!names_denoiser)
    fail<InputError>("lora_targets names no layer of the denoiser. Layers end in {}.", joined(names));
}

// Attaches a file's layers to the network, and has `factors` load them, with each `up` times `gain`.
void attach_stored(const Layers& layers, Parameters& network, Component& factors,
                   std::optional<double> gain) {
  const auto arrays = std::make_shared<Arrays>();
  for (Parameter& weight : network.all()) {
    const auto found = layers.find(layer_of(weight));
    if (found == layers.end() || !weight.spec.multiplies) continue;
    const auto& [down, up, scale] = found->second;
    // A strength in the graph would be compiled anew for each value.
    attach_adapter(weight, factors.parameters, down.shape()[0], gain ? 1 : scale);
    const Array wide = up.to(DType::F32);
    const Array scaled = Array::copy_of(wide.type(), wide.bytes());
    if (gain)
      for (float& value : scaled.values<float>()) value *= static_cast<float>(*gain * scale);
    arrays->insert({{found->first + ".down", down}, {found->first + ".up", scaled}});
  }
  for (const std::string& layer : std::views::keys(layers))
    if (!arrays->contains(layer + ".up"))
      fail<InputError>(
          "The LoRA changes {} of the {}, but only linear layers and convolutions can be adapted.", layer,
          factors.part);
  StoredTensors stored{.where = "the LoRA",
                       .types = types_of(*arrays),
                       .read = [arrays](const std::string& name) { return arrays->at(name); }};
  factors.stored = [stored] { return stored; };
}

}  // namespace

void Family::add_own_lora() {
  if (options_.lora_init) {
    const HubAccess access{.token = options_.hub_token()};
    own_lora_ = read_lora(open_lora_file(*options_.lora_init, access), shapes());
  }
  check_targets(components_, options_.lora_targets);
  for (std::size_t i = 0, count = components_.size(); i < count; ++i) {
    Component& network = components_[i];
    const bool continues = own_lora_.contains(network.part);
    if (!is_adaptable(network) || (!continues && !network.may_train)) continue;
    const Parameters::Storage storage{options_.weights_dtype, !network.may_train};
    Component& factors =
        components_.emplace_back(network.role, network.part, Parameters("lora/" + network.part, storage),
                                 nullptr, Component::Kind::OwnLora);
    if (continues) {
      const Layers& layers = own_lora_.at(network.part);
      if (const Index rank = layers.begin()->second.down.shape()[0];
          options_.lora_rank > 0 && options_.lora_rank != rank)
        log::warn("The {} keeps the ranks of lora_init, such as {}, in place of lora_rank.", network.part,
                  rank);
      attach_stored(layers, network.parameters, factors, std::nullopt);
      continue;
    }
    if (options_.lora_rank == 0)
      fail<InputError>("{} has no layers for the {}. Set lora_rank to start some.",
                       options_.lora_init.value_or(""), network.part);
    const auto rank = static_cast<double>(options_.lora_rank);
    const double scale = options_.lora_alpha.value_or(rank) / rank;
    for (Parameter* weight : targets_in(network.parameters, options_.lora_targets)) {
      attach_adapter(*weight, factors.parameters, options_.lora_rank, scale);
      own_lora_[network.part][layer_of(*weight)].scale = scale;
    }
  }
}

void Family::apply_lora(StoredTensors file, double strength) {
  for (const auto& [part, offsets] : lora::take_offsets(file, shapes())) {
    Component& network = *std::ranges::find(components_, part, &Component::part);
    network.stored = lora::with_offsets(network.stored, offsets, strength);
  }
  for (const auto& [part, layers] : read_lora(file, shapes())) {
    const auto network = std::ranges::find(components_, part, &Component::part);
    if (network == components_.end() || !is_adaptable(*network))
      fail<InputError>("The LoRA changes the {}, which Brume does not adapt.", part);
    Parameters& weights = network->parameters;
    const Parameters::Storage storage{.dtype = options_.activations_dtype, .frozen = true};
    attach_stored(
        layers, weights,
        components_.emplace_back(network->role, part,
                                 Parameters(std::format("lora{}/{}", components_.size(), part), storage),
                                 nullptr, Component::Kind::AppliedLora),
        strength);
  }
}

Lora Family::trained_lora(const BufferReader& read) const {
  Lora lora = own_lora_;
  for (const Component& component : components_) {
    if (!component.trains() || component.kind != Component::Kind::OwnLora) continue;
    const StoredTensors factors = component.parameters.stored(read);
    for (auto& [name, layer] : lora.at(component.part)) {
      layer.down = factors.read(name + ".down");
      layer.up = factors.read(name + ".up");
    }
  }
  return lora;
}

}  // namespace brume
