#include "formats/lora/names.h"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/single_file/contents.h"
#include "formats/single_file/names.h"

namespace brume::lora {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

// Flattened, with the part that each stands for. PEFT and single networks' files have none.
constexpr auto kPrefixes = std::to_array<Pair>({
    {"unet_", "unet"},
    {"lora_unet_", "unet"},
    {"lycoris_", "unet"},
    {"diffusion_model_", "unet"},
    {"", "unet"},
    {"transformer_", "transformer"},
    {"lora_unet_", "transformer"},
    {"lora_unet__", "transformer"},  // VideoX-Fun
    {"pipe_dit_", "transformer"},    // DiffSynth
    {"lora_transformer_", "transformer"},
    {"lycoris_", "transformer"},
    {"diffusion_model_", "transformer"},
    {"", "transformer"},
    {"text_encoder_", "text_encoder"},
    {"lora_te_", "text_encoder"},
    {"lora_te1_", "text_encoder"},
    {"text_encoders_clip_l_transformer_", "text_encoder"},
    {"text_encoders_clip_h_transformer_", "text_encoder"},
    {"text_encoders_umt5xxl_transformer_", "text_encoder"},
    {"", "text_encoder"},
    {"text_encoder_2_", "text_encoder_2"},
    {"lora_te2_", "text_encoder_2"},
    {"lora_te3_", "text_encoder_2"},
    {"text_encoders_clip_g_transformer_", "text_encoder_2"},
    {"text_encoders_t5xxl_transformer_", "text_encoder_2"},
    {"", "text_encoder_2"},
});

// How layers' names ended when attention processors held the LoRA.
constexpr auto kOldEndings = std::to_array<Pair>({{".to_out.0", ".to_out"},
                                                  {".q_proj", ".to_q"},
                                                  {".k_proj", ".to_k"},
                                                  {".v_proj", ".to_v"},
                                                  {".out_proj", ".to_out"}});

// The layer whose weight a tensor is, if that layer is linear or a convolution.
std::optional<std::string> layer_of(const std::string& name, const TensorTypes& tensors) {
  constexpr std::string_view kWeight = ".weight";
  if (!name.ends_with(kWeight) || !tensors.contains(name) || tensors.at(name).shape.size() < 2)
    return std::nullopt;
  std::string layer = name.substr(0, name.size() - kWeight.size());
  if (layer.ends_with("_embedding") && layer.contains("embeddings.")) return std::nullopt;
  if (layer == "shared" || layer.ends_with("relative_attention_bias")) return std::nullopt;
  return layer;
}

}  // namespace

bool is_denoiser(std::string_view part) { return part == "unet" || part == "transformer"; }

std::string flattened(std::string name) {
  std::ranges::replace(name, '.', '_');
  return name;
}

std::string without_clip_prefix(const std::string& layer) {
  constexpr std::string_view kPrefix = "text_model.";
  return layer.starts_with(kPrefix) ? layer.substr(kPrefix.size()) : layer;
}

std::map<std::string, Target> single_file_targets(const std::string& part, const TensorTypes& tensors) {
  using namespace single_file;
  std::map<std::string, Target> targets;
  const Network transformer = is_of_wan(tensors) ? Network::WanTransformer : Network::Flux;
  const Network network = part == "unet" ? Network::Unet : transformer;
  for (const auto& [name, recipe] : translate_diffusers_names(network, tensors).recipes) {
    Target target{.part = part, .halves_swapped = recipe.transform == Transform::HalvesSwapped};
    for (const std::string& piece : recipe.pieces)
      if (const auto layer = layer_of(piece, tensors)) target.layers.push_back(*layer);
    if (target.layers.size() == recipe.pieces.size()) targets[name.substr(0, name.rfind('.'))] = target;
  }
  return targets;
}

Targets::Targets(const ModelShapes& model) {
  for (const auto& [part, tensors] : model) {
    auto& known = by_part_[part];
    for (const auto& [name, type] : tensors) {
      const std::optional<std::string> layer = layer_of(name, tensors);
      if (!layer) continue;
      const Target target{part, {*layer}};
      known[flattened(*layer)] = known[flattened(without_clip_prefix(*layer))] = target;
      for (const auto& [current, old] : kOldEndings)
        if (layer->ends_with(current))
          known[flattened(layer->substr(0, layer->size() - current.size()).append(old))] = target;
    }
    if (is_denoiser(part))
      for (const auto& [name, target] : single_file_targets(part, tensors)) known[flattened(name)] = target;
  }
}

const Target* Targets::find(std::string stem) const {
  for (const std::string_view wrapper : {"base_model.model.", "processor."})
    if (const auto at = stem.find(wrapper); at != std::string::npos) stem.erase(at, wrapper.size());
  stem = flattened(std::move(stem));
  for (const auto& [prefix, part] : kPrefixes) {
    const auto known = by_part_.find(std::string(part));
    if (known == by_part_.end() || !stem.starts_with(prefix)) continue;
    const auto found = known->second.find(std::string_view(stem).substr(prefix.size()));
    if (found != known->second.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace brume::lora
