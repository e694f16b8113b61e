#pragma once

#include "nn/parameters.h"

namespace brume {

enum class Role : std::uint8_t { Denoiser, TextEncoder, ImageEncoder, ImageDecoder };

// One network of a model, or a LoRA of one, and where its weights come from.
struct Component {
  enum class Kind : std::uint8_t {
    Network,
    OwnLora,      // the run's result
    AppliedLora,  // from a file
  };

  Role role;
  std::string part;  // of the stored model: "unet"
  Parameters parameters;
  std::function<StoredTensors()> stored;  // none if the weights start afresh
  Kind kind = Kind::Network;
  bool may_train = false;  // whether the options ask to train it or a LoRA of it

  [[nodiscard]] bool trains() const { return !parameters.storage().frozen; }
  void check() const;  // that the stored tensors fit, without reading them
  void load(Engine& engine, std::uint64_t seed) const;
};

}  // namespace brume
