#include "models/wan_vae.h"

#include <ranges>
#include <utility>

#include "graph/formulas.h"

namespace brume::wan {
namespace {

constexpr Index kColours = 3;

}  // namespace

Encoder::Encoder(const Scope& root, const VaeConfig& config)
    : conv_in_{root / "encoder.conv_in", kColours, config.base_width},
      middle_{root / "encoder.mid_block", config.widths.back()},
      norm_out_(pixel_norm(root / "encoder.norm_out", config.widths.back())),
      conv_out_{root / "encoder.conv_out", config.widths.back(), 2 * config.latent_channels},
      quant_conv_(root / "quant_conv", 2 * config.latent_channels, 2 * config.latent_channels, {1, 1, 1}) {
  const Scope at = root / "encoder.down_blocks";
  Index number = 0;  // the blocks of all levels are one list
  Index in = config.base_width;
  for (const auto [i, width] : std::views::enumerate(config.widths)) {
    auto& [resnets, resampler] = levels_.emplace_back();
    for (Index j = 0; j < config.layers; ++j)
      resnets.push_back({at / number++, std::exchange(in, width), width});
    if (i < std::ssize(config.halves_frames))
      resampler.emplace(at / number++, width, config.halves_frames[i]);
  }
}

Chunk Encoder::operator()(const Chunk& pixels) const {
  Past past(pixels.caches);
  Tensor x = conv_in_(pixels.frames, past);
  for (const auto& level : levels_) x = level(x, past);
  x = conv_out_(silu(norm_out_(middle_(x, past))), past);
  return {quant_conv_.of_patches(x), past.kept()};
}

Decoder::Decoder(const Scope& root, const VaeConfig& config)
    : post_quant_conv_(root / "post_quant_conv", config.latent_channels, config.latent_channels, {1, 1, 1}),
      conv_in_{root / "decoder.conv_in", config.latent_channels, config.widths.back()},
      middle_{root / "decoder.mid_block", config.widths.back()},
      norm_out_(pixel_norm(root / "decoder.norm_out", config.widths.front())),
      conv_out_{root / "decoder.conv_out", config.widths.front(), kColours} {
  Index in = config.widths.back();
  for (const auto [i, width] : std::views::enumerate(config.widths | std::views::reverse)) {
    const Scope at = root / "decoder.up_blocks" / i;
    auto& [resnets, resampler] = levels_.emplace_back();
    for (Index j = 0; j <= config.layers; ++j)
      resnets.push_back({at / "resnets" / j, std::exchange(in, width), width});
    if (i < std::ssize(config.halves_frames))
      resampler.emplace(at / "upsamplers.0", width, config.halves_frames.rbegin()[i]);
    in = width / 2;
  }
}

Chunk Decoder::operator()(const Chunk& latents) const {
  Past past(latents.caches);
  Tensor x = middle_(conv_in_(post_quant_conv_.of_patches(latents.frames), past), past);
  for (const auto& level : levels_) x = level(x, past);
  x = conv_out_(silu(norm_out_(x)), past);
  return {clamp(x, -1, 1), past.kept()};
}

}  // namespace brume::wan
