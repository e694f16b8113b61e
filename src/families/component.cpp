#include "families/component.h"

#include <utility>

#include "base/error.h"

namespace brume {

ComponentFolder::ComponentFolder(ModelFolder folder)
    : folder_(std::move(folder)), config_(folder_.read("config.json"), folder_.describe("config.json")) {}

ComponentFolder::Tensors ComponentFolder::renamed(const Renaming& rename) {
  if (!weights_) weights_ = WeightFiles::open(folder_);
  TensorTypes types;
  std::map<std::string, std::string> stored_names;
  for (const auto& [stored, type] : weights_->types()) {
    const std::optional<std::string> name = rename(stored);
    if (!name) continue;
    if (const auto [other, added] = stored_names.emplace(*name, stored); !added)
      fail<InputError>("{} holds both {} and {}, which are the same weight.", weights_->describe(),
                       other->second, stored);
    types[*name] = type;
  }
  return {types,
          [this, stored_names](const std::string& name) { return weights_->read(stored_names.at(name)); }};
}

void ComponentFolder::check(const Parameters& parameters, const Renaming& rename) {
  const Tensors tensors = renamed(rename);
  parameters.check(tensors.types, weights_->describe());
}

void ComponentFolder::load(Engine& engine, const Parameters& parameters, const Renaming& rename) {
  const Tensors tensors = renamed(rename);
  parameters.load(engine, tensors.types, tensors.read, weights_->describe());
}

void ComponentFolder::copy_weights(const Path& file, const Renaming& rename) {
  const Tensors tensors = renamed(rename);
  write_safetensors(file, tensors.types, tensors.read, {{"format", "pt"}});
}

void Component::check() const {
  if (!from_scratch) folder->check(parameters, rename);
}

void Component::load(Engine& engine, std::uint64_t seed) const {
  if (from_scratch)
    parameters.initialize(engine, seed);
  else
    folder->load(engine, parameters, rename);
}

}  // namespace brume
