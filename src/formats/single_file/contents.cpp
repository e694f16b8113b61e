#include "formats/single_file/contents.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "formats/single_file/layout.h"
#include "formats/single_file/tensors.h"
#include "formats/tensor_names.h"

namespace brume::single_file {
namespace {

// What trainers derive from the noise schedule and save beside the weights.
constexpr auto kScheduleTables = std::to_array<std::string_view>(
    {"alphas_cumprod", "alphas_cumprod_prev", "betas", "denoiser.sigmas", "log_one_minus_alphas_cumprod",
     "logvar", "lvlb_weights", "model_sampling.log_sigmas", "model_sampling.sigmas",
     "posterior_log_variance_clipped", "posterior_mean_coef1", "posterior_mean_coef2", "posterior_variance",
     "sqrt_alphas_cumprod", "sqrt_one_minus_alphas_cumprod", "sqrt_recip_alphas_cumprod",
     "sqrt_recipm1_alphas_cumprod"});

// The moving average of the weights, and the discriminator that a VAE was trained against.
constexpr std::array kTrainingState{"model_ema.", "loss.", "first_stage_model.model_ema.",
                                    "first_stage_model.loss."};

// The half of CLIP that Wan does not run, and the tokenizer that ComfyUI keeps as a tensor.
bool is_unused_by_wan(const std::string& name) {
  return name.starts_with("textual.") || name == "log_scale" || name.ends_with("spiece_model");
}

bool is_harmless(const std::string& name) {
  const auto begins = [&](const char* prefix) { return name.starts_with(prefix); };
  const bool of_second_encoder = begins("conditioner.embedders.1.");
  static const std::string unused_layer = std::format(".model.transformer.resblocks.{}.", kSd2TextLayers);
  return std::ranges::contains(kScheduleTables, name) || std::ranges::any_of(kTrainingState, begins) ||
         name == kVelocityMarker.tensor || name == kZeroSnrMarker.tensor || name.ends_with(".position_ids") ||
         name.ends_with(".logit_scale") || name.ends_with(".attn_mask") || is_unused_by_wan(name) ||
         (!of_second_encoder && (name.contains(".text_projection") || name.contains(unused_layer)));
}

// A tensor that every such network has.
struct Landmark {
  std::string single;
  std::vector<std::string> diffusers;
};

Landmark landmark_of(std::optional<Network> network) {
  if (!network) return {"", {"encoder.final_layer_norm.weight"}};
  switch (*network) {
    case Network::Unet:
      return {"time_embed.0.weight", {"time_embedding.linear_1.weight"}};
    case Network::Vae:
      return {"decoder.norm_out.weight", {"decoder.conv_norm_out.weight"}};
    case Network::OpenClip:
      return {"ln_final.weight", {"text_model.final_layer_norm.weight", "final_layer_norm.weight"}};
    case Network::Flux:
      return {"vector_in.in_layer.weight", {"x_embedder.weight"}};
    case Network::WanTransformer:
      return {"head.modulation", {"condition_embedder.time_proj.weight"}};
    case Network::WanVae:
      return {"decoder.head.0.gamma", {"decoder.norm_out.gamma"}};
    case Network::Umt5:
      return {"blocks.0.pos_embedding.embedding.weight"};
    case Network::ClipVision:
      return {"cls_embedding"};
  }
  std::unreachable();
}

// As much of a configuration as with_current_names needs to tell the networks apart.
ModelConfig outline_of(std::optional<Network> network) {
  if (!network) return {R"({"model_type": "t5"})", "T5"};
  return {*network == Network::OpenClip ? R"({"hidden_size": 1})" : "{}", "a network"};
}

// Takes a section's tensors out of `rest`, if they are there.
std::optional<StoredTensors> take(const Section& section, StoredTensors& rest,
                                  std::vector<std::string>& strangers) {
  const std::string prefix(section.prefix);
  const Landmark landmark = landmark_of(section.network);
  const auto has = [&](const std::string& name) { return rest.types.contains(prefix + name); };
  const bool under_single_names = section.network && has(landmark.single);
  if (!under_single_names && std::ranges::none_of(landmark.diffusers, has)) return std::nullopt;

  StoredTensors tensors = renamed(rest, [&](const std::string& name) {
    return name.starts_with(prefix) ? std::optional(name.substr(prefix.size())) : std::nullopt;
  });
  std::erase_if(rest.types, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  if (!under_single_names) tensors = with_current_names(tensors, outline_of(section.network));
  if (!section.network) return tensors;

  const auto translate = under_single_names ? translate_single_file_names : translate_diffusers_names;
  const Translation translation = translate(*section.network, tensors.types);
  for (const std::string& name : translation.strangers) strangers.push_back(prefix + name);
  return under_single_names ? separated(tensors, translation) : tensors;
}

}  // namespace

std::map<std::string, StoredTensors> networks_in(const StoredTensors& file) {
  StoredTensors rest = file;
  std::erase_if(rest.types, [](const auto& entry) { return is_harmless(entry.first); });
  std::map<std::string, StoredTensors> networks;
  std::vector<std::string> strangers;
  for (const Section& section : sections()) {
    const std::string part(section.part);
    if (networks.contains(part)) continue;
    if (auto tensors = take(section, rest, strangers)) networks.emplace(part, std::move(*tensors));
  }
  strangers.append_range(std::views::keys(rest.types));

  if (networks.empty() && is_adapter(file.types)) {
    fail<InputError>("{} is a LoRA, not a model. Name the model that it was made for, and give it as `lora`.",
                     file.where);
  }
  if (networks.empty()) {
    fail<InputError>("{} holds no model of SD 1, SD 2, SDXL, Flux or Wan 2.1. Its {} tensors are:{}",
                     file.where, file.types.size(), listed({std::from_range, std::views::keys(file.types)}));
  }
  if (!strangers.empty()) {
    fail<InputError>(
        "{} has {} tensors that are no part of SD 1, SD 2, SDXL, Flux or Wan 2.1:{}\nIt is another kind of "
        "model, or has additions that Brume does not implement.",
        file.where, strangers.size(), listed(strangers));
  }
  return networks;
}

StoredTensors network_in(const StoredTensors& file, const std::string& part) {
  const auto networks = networks_in(file);
  if (!networks.contains(part))
    fail<InputError>("{} has no {}, only {:n}.", file.where, part, std::views::keys(networks));
  return networks.at(part);
}

bool is_of_wan(const TensorTypes& network) {
  return network.contains("patch_embedding.weight") || network.contains("decoder.norm_out.gamma");
}

bool is_adapter(const TensorTypes& tensors) {
  constexpr std::array kSigns{"lora_", "lora.", ".hada_w", ".lokr_w"};
  return std::ranges::any_of(std::views::keys(tensors), [&](const std::string& name) {
    return std::ranges::any_of(kSigns, [&](const char* sign) { return name.contains(sign); });
  });
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 8;
  std::string text;
  for (const std::string& name : std::views::take(names, kMostShown))
    text += std::format("\n  {:.200}", name);
  return names.size() > kMostShown ? text + "\n  ..." : text;
}

}  // namespace brume::single_file
