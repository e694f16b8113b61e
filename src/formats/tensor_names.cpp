#include "formats/tensor_names.h"

#include <utility>

#include "base/error.h"

namespace brume {
namespace {

std::optional<std::string> vae_name(const std::string& stored) {
  using Change = std::pair<std::string_view, std::string_view>;
  for (const auto& [old, current] : {Change{".query.", ".to_q."},
                                     {".key.", ".to_k."},
                                     {".value.", ".to_v."},
                                     {".proj_attn.", ".to_out.0."}})
    if (const auto at = stored.find(old); at != std::string::npos)
      return std::string(stored).replace(at, old.size(), current);
  return stored;
}

// transformers 5 saves either half of CLIP without its prefix.
StoredTensors clip_half(const StoredTensors& stored, const std::string& prefix, std::string_view projection) {
  return renamed(stored, [&](const std::string& name) -> std::optional<std::string> {
    if (name.ends_with("position_ids") || name == "logit_scale") return std::nullopt;
    return name.starts_with(prefix) || name.starts_with(projection) ? name : prefix + name;
  });
}

// Early conversions of the image-to-video model have a norm that never ran.
std::optional<std::string> wan_name(const std::string& stored) {
  return stored.contains(".norm_added_q.") ? std::nullopt : std::optional(stored);
}

StoredTensors t5_encoder(const StoredTensors& stored) {
  return renamed(stored, [&](const std::string& name) -> std::optional<std::string> {
    if (name.starts_with("decoder.") || name.starts_with("lm_head.")) return std::nullopt;
    if (name != "encoder.embed_tokens.weight") return name;
    return stored.types.contains("shared.weight") ? std::nullopt : std::optional("shared.weight");  // tied
  });
}

}  // namespace

StoredTensors renamed(const StoredTensors& stored, const Renaming& rename) {
  StoredTensors result{.where = stored.where, .metadata = stored.metadata};
  const auto old_names = std::make_shared<std::map<std::string, std::string>>();
  for (const auto& [old, type] : stored.types) {
    const std::optional<std::string> name = rename(old);
    if (!name) continue;
    if (const auto [other, added] = old_names->emplace(*name, old); !added)
      fail<InputError>("{} holds both {} and {}, which are the same weight.", stored.where, other->second,
                       old);
    result.types[*name] = type;
  }
  result.read = [old_names, read = stored.read](const std::string& name) {
    return read(old_names->at(name));
  };
  return result;
}

StoredTensors with_current_names(const StoredTensors& stored, const ModelConfig& config) {
  const std::string type = config.string("model_type", "");
  if (type == "t5" || type == "umt5") return t5_encoder(stored);
  if (type == "clip_vision_model") return clip_half(stored, "vision_model.", "visual_projection.");
  if (config.has("hidden_size")) return clip_half(stored, "text_model.", "text_projection.");
  if (stored.types.contains("patch_embedding.weight")) return renamed(stored, wan_name);
  return stored.types.contains("decoder.conv_in.weight") ? renamed(stored, vae_name) : stored;
}

}  // namespace brume
