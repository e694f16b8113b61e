#include "jobs/encoding_cache.h"

namespace brume {
namespace {

// Raised whenever the same files and settings come to give other encodings.
constexpr auto kEncodingVersion = "1";

}  // namespace

Digest digest_of_encoder(const Family& family, Role role, const Options& options) {
  Digest digest =
      digest_of(std::format("{} {} {} {} {}", kEncodingVersion, family.describe(),
                            name_of(family.dtype_of(role)), std::to_underlying(options.precision),
                            role == Role::TextEncoder ? options.clip_skip : options.vae_tile_size));
  const std::map<std::string, ModelFolder>& folders = family.pretrained().tokenizers;
  if (role == Role::ImageEncoder && folders.contains("image_processor"))
    digest = digest.with(folders.at("image_processor").read("preprocessor_config.json"));
  for (const Component& component : family.components()) {
    if (component.role != role) continue;
    const Parameters::Storage held = component.parameters.storage();
    digest = digest.with(std::format("{} {} {}", component.part, name_of(held.dtype), held.quantized))
                 .with(family.pretrained().part(component.part).config.text());
    for (const Parameter& parameter : component.parameters.all())
      for (const Adapter& adapter : parameter.adapters)
        digest = digest.with(std::format("{} {}", parameter.name, adapter.scale));
    const StoredTensors stored = component.stored();
    for (const auto& [name, type] : stored.types) digest = digest.with(name).with(stored.read(name));
  }
  return digest;
}

EncodingCache::EncodingCache(const Cache& root, const Family& family, const Options& options)
    : text(root / ("text-" + digest_of_encoder(family, Role::TextEncoder, options).text())),
      latents(root / ("latents-" + digest_of_encoder(family, Role::ImageEncoder, options).text())),
      masked(options.masked_loss),
      fps(options.fps) {}

Digest EncodingCache::key_of(const Item& picture) const {
  return picture.picture_digest().with(std::format("{} {}", masked, picture.frames > 1 ? fps : 0));
}

Digest EncodingCache::key_of(const Arrays& tokens) {
  Digest digest;
  for (const auto& [name, ids] : tokens) digest = digest.with(ids);
  return digest;
}

}  // namespace brume
