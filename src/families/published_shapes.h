#pragma once

#include "formats/lora.h"
#include "nn/parameters.h"

namespace brume {

// Denoisers and text encoders, by the model's name ("SDXL").
using PublishedShapes = std::vector<std::pair<std::string, ModelShapes>>;

// Those of all families' published models, for which nearly every LoRA is made. They need no files.
[[nodiscard]] PublishedShapes published_shapes();

// `settings` are those that shape a weight and are not at their defaults.
template <class Network, class Config = Network::Config>
[[nodiscard]] TensorTypes shapes_of(std::string_view settings, auto... more) {
  Parameters parameters("published", {});
  const Network network(parameters.root(), Config(ModelConfig(settings, "a published model")), more...);
  return parameters.stored_types();
}

// The text encoder that several families share.
inline constexpr std::string_view kClipLarge = R"({"hidden_size": 768, "intermediate_size": 3072})";

}  // namespace brume
