#include "models/vae.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace brume::vae {
namespace {

constexpr Index kColours = 3;
constexpr std::size_t kMostLevels = 8;

// `layers` residual blocks for each width, and a resampler between one width and the next.
std::vector<Level> make_levels(const Scope& at, const std::vector<Index>& widths, Index layers,
                               const ResnetSpec& spec, std::string_view resampler,
                               const ConvOptions& resampling) {
  std::vector<Level> levels(widths.size());
  Index in = widths.front();
  for (const auto [i, width] : std::views::enumerate(widths)) {
    for (Index j = 0; j < layers; ++j)
      levels[i].resnets.push_back({at / i / "resnets" / j, std::exchange(in, width), width, spec});
    if (i + 1 < std::ssize(widths)) levels[i].resampler.emplace(at / i / resampler, width, width, resampling);
  }
  return levels;
}

}  // namespace

Config::Config(const ModelConfig& file)
    : widths(file.integers("block_out_channels", {64})),
      layers(file.integer("layers_per_block", 1, ModelConfig::kDepth)),
      latent_channels(file.integer("latent_channels", 4)),
      resnet{.groups = file.integer("norm_num_groups", 32), .epsilon = 1e-6F},
      scaling_factor(file.positive("scaling_factor", 0.18215)),
      shift_factor(file.number("shift_factor", 0)),
      quant_conv(file.flag("use_quant_conv", true)),
      post_quant_conv(file.flag("use_post_quant_conv", true)) {
  file.require({{"_class_name", R"("AutoencoderKL")"},
                {"act_fn", R"("silu")"},
                {"in_channels", "3"},
                {"out_channels", "3"},
                {"down_block_types", R"("DownEncoderBlock2D")"},
                {"up_block_types", R"("UpDecoderBlock2D")"},
                {"mid_block_add_attention", "true"},
                {"latents_mean", "null"},
                {"latents_std", "null"}});
  if (widths.size() > kMostLevels) file.refuse("block_out_channels", "it may list at most 8 levels");
  if (std::ranges::any_of(widths, [&](Index width) { return width % resnet.groups != 0; }))
    file.refuse("norm_num_groups", "it must divide each of block_out_channels");
}

bool is_of_decoder(const std::string& tensor) {
  return tensor.starts_with("decoder.") || tensor.starts_with("post_quant_conv.");
}

Tensor Middle::operator()(Tensor x) const {
  x = first(x);
  {
    const auto block = attention.at.block(x);
    x = x + attention(group_norm(x).reshape({x.dim(0), -1, width})).reshape(x.shape());
  }
  return second(x);
}

Encoder::Encoder(const Scope& root, const Config& config)
    : conv_in_(root / "encoder.conv_in", kColours, config.widths.front(), kSameSize),
      levels_(make_levels(root / "encoder.down_blocks", config.widths, config.layers, config.resnet,
                          "downsamplers.0.conv", {.kernel = 3, .stride = 2, .pad_after = 1})),
      middle_{root / "encoder.mid_block", config.widths.back(), config.resnet},
      conv_norm_out_(root / "encoder.conv_norm_out", config.widths.back(), config.resnet.groups,
                     config.resnet.epsilon),
      conv_out_(root / "encoder.conv_out", config.widths.back(), 2 * config.latent_channels, kSameSize),
      quant_conv_(when<Conv2d>(config.quant_conv, root / "quant_conv", 2 * config.latent_channels,
                               2 * config.latent_channels)) {}

Tensor Encoder::operator()(Tensor pixels) const {
  Tensor x = conv_in_(pixels);
  for (const Level& level : levels_) {
    for (const ResnetBlock& resnet : level.resnets) x = resnet(x);
    if (level.resampler) x = (*level.resampler)(x);
  }
  x = conv_out_(silu(conv_norm_out_(middle_(x))));
  return quant_conv_ ? (*quant_conv_)(x) : x;
}

Decoder::Decoder(const Scope& root, const Config& config)
    : post_quant_conv_(when<Conv2d>(config.post_quant_conv, root / "post_quant_conv", config.latent_channels,
                                    config.latent_channels)),
      conv_in_(root / "decoder.conv_in", config.latent_channels, config.widths.back(), kSameSize),
      middle_{root / "decoder.mid_block", config.widths.back(), config.resnet},
      levels_(make_levels(root / "decoder.up_blocks", {config.widths.rbegin(), config.widths.rend()},
                          config.layers + 1, config.resnet, "upsamplers.0.conv", kSameSize)),
      conv_norm_out_(root / "decoder.conv_norm_out", config.widths.front(), config.resnet.groups,
                     config.resnet.epsilon),
      conv_out_(root / "decoder.conv_out", config.widths.front(), kColours, kSameSize) {}

Tensor Decoder::operator()(Tensor latents) const {
  Tensor x = middle_(conv_in_(post_quant_conv_ ? (*post_quant_conv_)(latents) : latents));
  for (const Level& level : levels_) {
    for (const ResnetBlock& resnet : level.resnets) x = resnet(x);
    if (level.resampler) x = (*level.resampler)(upsample(x, 2 * x.dim(1), 2 * x.dim(2)));
  }
  return conv_out_(silu(conv_norm_out_(x)));
}

}  // namespace brume::vae
