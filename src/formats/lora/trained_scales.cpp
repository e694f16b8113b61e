#include "formats/lora/trained_scales.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/lora/factors.h"

namespace brume::lora {
namespace {

constexpr auto kVersionKey = "brume.format_version";
constexpr auto kVersion = "1";
constexpr auto kScalesKey = "brume.trained_scales";  // {"PART.LAYER": scale}, where 0 marks a filler

bool changes_nothing(const LoraLayer& layer) {
  return layer.scale == 0 ||
         std::ranges::all_of(layer.up.to_vector<float>(), [](float value) { return value == 0; });
}

}  // namespace

Metadata record_trained_scales(const Lora& trained, const Lora& written) {
  Json scales = Json::object();
  for (const auto& [part, layers] : written) {
    for (const auto& [name, layer] : layers) {
      const double scale = trained.at(part).contains(name) ? trained.at(part).at(name).scale : 0;
      if (scale != layer.scale) scales[std::format("{}.{}", part, name)] = scale;
    }
  }
  Metadata metadata{{kVersionKey, kVersion}};
  if (!scales.empty()) metadata[kScalesKey] = scales.dump();
  return metadata;
}

void restore_trained_scales(Lora& lora, const StoredTensors& stored) {
  if (const auto version = stored.metadata.find(kVersionKey);
      version != stored.metadata.end() && version->second != kVersion) {
    fail<InputError>("{} has the format version {:.20?}, and this Brume reads version {}. Upgrade Brume.",
                     stored.where, version->second, kVersion);
  }
  if (!stored.metadata.contains(kScalesKey)) return;
  const Json scales =
      parse_json(stored.metadata.at(kScalesKey), std::format("The {} of {}", kScalesKey, stored.where));
  for (auto& [part, layers] : lora) {
    for (auto next = layers.begin(); next != layers.end();) {
      const auto entry = next++;
      const auto scale = scales.find(std::format("{}.{}", part, entry->first));
      if (scale == scales.end() || !scale->is_number()) continue;
      if (*scale != 0) {
        entry->second = with_scale(entry->second, *scale);
      } else if (changes_nothing(entry->second)) {
        layers.erase(entry);
      }
    }
  }
}

}  // namespace brume::lora
