#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/model_config.h"
#include "formats/weight_files.h"
#include "nn/parameters.h"

namespace brume {

enum class Role : std::uint8_t { Denoiser, TextEncoder, ImageEncoder, ImageDecoder };

// The name that a stored tensor has in a model, or nothing if the model has no use for it.
using Renaming = std::function<std::optional<std::string>(const std::string&)>;

// One folder of a diffusers model, such as "unet": its configuration and its stored tensors.
class ComponentFolder {
 public:
  explicit ComponentFolder(ModelFolder folder);

  [[nodiscard]] const ModelConfig& config() const { return config_; }

  // These fetch the weights when they are first called.
  void check(const Parameters& parameters, const Renaming& rename);
  void load(Engine& engine, const Parameters& parameters, const Renaming& rename);
  void copy_weights(const Path& file, const Renaming& rename);  // as they are stored, but in one file

 private:
  struct Tensors {
    TensorTypes types;
    std::function<Array(const std::string&)> read;
  };
  Tensors renamed(const Renaming& rename);

  ModelFolder folder_;
  ModelConfig config_;
  std::optional<WeightFiles> weights_;
};

// One network of a model, and where its weights come from.
struct Component {
  Role role;
  Parameters parameters;
  ComponentFolder* folder;
  Renaming rename;
  bool from_scratch = false;

  [[nodiscard]] bool trains() const { return !parameters.storage().frozen; }
  void check() const;  // that the stored tensors fit, without reading them
  void load(Engine& engine, std::uint64_t seed) const;
};

}  // namespace brume
