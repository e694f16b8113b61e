#include "models/controlnet.h"

#include <bit>
#include <format>
#include <ranges>

namespace brume {

ControlNet::ControlNet(const Scope& root, const ModelConfig& file, const UNet& steered, Index downscale)
    : half_(root, UNetConfig(file, UNetConfig::Kind::ControlNet)),
      takes_bgr_(file.string("controlnet_conditioning_channel_order", "rgb") == "bgr"),
      of_middle_(root / "controlnet_mid_block", half_.skip_widths().back(), half_.skip_widths().back()) {
  file.require({{"conditioning_channels", "3"}, {"global_pool_conditions", "false"}});
  const UNetConfig& own = half_.config();
  const UNetConfig& other = steered.config();
  const auto require = [&](bool fits, std::string_view key) {
    if (!fits)
      file.refuse(key, "that does not fit the model's UNet. Use a ControlNet that was made for its family");
  };
  require(own.text_width == other.text_width, "cross_attention_dim");
  require(own.in_channels == other.in_channels, "in_channels");
  require(half_.skip_widths() == steered.skip_widths(), "block_out_channels");
  require(!own.addition || (other.addition && own.addition->width == other.addition->width),
          "projection_class_embeddings_input_dim");

  constexpr auto kWidths = "conditioning_embedding_out_channels";
  const std::vector<Index> widths = file.integers(kWidths, {16, 32, 96, 256});
  if (const int count = std::bit_width(static_cast<std::uint64_t>(downscale)); std::ssize(widths) != count)
    file.refuse(kWidths, std::format("this model's VAE needs {} of them", count));
  const Scope at = root / "controlnet_cond_embedding";
  embedding_.emplace_back(at / "conv_in", 3, widths.front(), kSameSize);
  for (Index i = 0; i + 1 < std::ssize(widths); ++i) {
    embedding_.emplace_back(at / "blocks" / (2 * i), widths[i], widths[i], kSameSize);
    embedding_.emplace_back(at / "blocks" / (2 * i + 1), widths[i], widths[i + 1],
                            ConvOptions{.kernel = 3, .stride = 2, .pad = 1});
  }
  embedding_.emplace_back(at / "conv_out", widths.back(), own.levels.front().width, kSameSize);
  for (const auto [i, width] : std::views::enumerate(half_.skip_widths()))
    of_skips_.emplace_back(root / "controlnet_down_blocks" / i, width, width);
}

void ControlNet::steer(UNet::Features& features, const UNet::Inputs& in, Tensor picture, double scale) const {
  if (takes_bgr_) picture = concat({std::from_range, std::views::reverse(split(picture, 3, {1, 1, 1}))}, 3);
  Tensor hint = embedding_.front()(picture);
  for (const Conv2d& conv : std::views::drop(embedding_, 1)) hint = conv(silu(hint));
  const UNet::Features own = half_.down(in, hint);
  for (auto [skip, conv, found] : std::views::zip(features.skips, of_skips_, own.skips))
    skip = skip + conv(found) * scale;
  features.middle = features.middle + of_middle_(own.middle) * scale;
}

}  // namespace brume
