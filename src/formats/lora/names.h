#pragma once

#include "formats/lora.h"

// What LoRA files call the layers of a model.
namespace brume::lora {

// What one pair of factors changes: a layer, or several that single files join along the first axis.
struct Target {
  std::string part;
  std::vector<std::string> layers;
  bool halves_swapped = false;
};

[[nodiscard]] bool is_denoiser(std::string_view part);
[[nodiscard]] std::string flattened(std::string name);  // with underscores for dots, as kohya writes names

// transformers 5 has CLIP's layers without their "text_model.".
[[nodiscard]] std::string without_clip_prefix(const std::string& layer);

// The denoiser's layers by their names in single files.
[[nodiscard]] std::map<std::string, Target> single_file_targets(const std::string& part,
                                                                const TensorTypes& tensors);

// Knows each layer of a model by every name that it goes by.
class Targets {
 public:
  explicit Targets(const ModelShapes& model);

  // `stem` is a tensor's name without its ending, such as ".lora_A.weight". Null if it names no layer.
  [[nodiscard]] const Target* find(std::string stem) const;

 private:
  std::map<std::string, std::map<std::string, Target, std::less<>>> by_part_;  // then by flattened name
};

}  // namespace brume::lora
