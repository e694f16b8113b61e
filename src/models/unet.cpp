#include "models/unet.h"

#include <ranges>
#include <utility>

namespace brume {
namespace {

template <class T>
T pop(std::vector<T>& stack) {
  const T last = stack.back();
  stack.pop_back();
  return last;
}

}  // namespace

UNet::UNet(const Scope& root, const UNetConfig& config)
    : config_(config),
      time_embedding_{root / "time_embedding", config.levels[0].width, config.resnet.time_width},
      conv_in_(root / "conv_in", config.in_channels, config.levels[0].width, kSameSize) {
  const bool is_whole = config.kind == UNetConfig::Kind::Whole;
  if (is_whole) {
    conv_norm_out_.emplace(root / "conv_norm_out", config.levels[0].width, config.resnet.groups,
                           config.resnet.epsilon);
    conv_out_.emplace(root / "conv_out", config.levels[0].width, config.out_channels, kSameSize);
  }
  if (config.addition)
    add_embedding_.emplace(root / "add_embedding", config.addition->width, config.resnet.time_width);
  const Index last = std::ssize(config.levels) - 1;
  Index width = config.levels[0].width;
  std::vector skips{width};
  for (const auto [i, level] : std::views::enumerate(config.levels)) {
    const Scope at = root / "down_blocks" / i;
    Level& block = down_.emplace_back();
    for (Index j = 0; j < level.layers; ++j)
      block.stages.push_back(make_stage(at, j, std::exchange(width, level.width), level, level.attends_down));
    if (i < last)
      block.resampler.emplace(at / "downsamplers.0.conv", width, width,
                              ConvOptions{.kernel = 3, .stride = 2, .pad = 1});
    skips.insert(skips.end(), level.layers + (i < last ? 1 : 0), width);
  }
  if (config.has_middle)
    for (const Index j : {0, 1})
      middle_.push_back(make_stage(root / "mid_block", j, width, config.levels.back(), j == 0));
  skip_widths_ = skips;
  if (!is_whole) return;
  for (const auto [i, level] : std::views::enumerate(std::views::reverse(config.levels))) {
    const Scope at = root / "up_blocks" / i;
    Level& block = up_.emplace_back();
    for (Index j = 0; j <= level.layers; ++j)
      block.stages.push_back(
          make_stage(at, j, std::exchange(width, level.width) + pop(skips), level, level.attends_up));
    if (i < last) block.resampler.emplace(at / "upsamplers.0.conv", width, width, kSameSize);
  }
}

UNet::Stage UNet::make_stage(const Scope& block, Index number, Index in, const UNetConfig::Level& level,
                             bool attends) const {
  return {{block / "resnets" / number, in, level.width, config_.resnet},
          when<SpatialTransformer>(attends, block / "attentions" / number, level.transformer)};
}

Tensor UNet::Stage::operator()(Tensor x, Tensor time, Tensor text) const {
  x = resnet(x, time);
  return transformer ? (*transformer)(x, text) : x;
}

UNet::Features UNet::down(const Inputs& in, Tensor hint) const {
  const DType dtype = in.latents.dtype();
  Tensor time = time_embedding_(config_.time_waves(in.timesteps).to(dtype));
  if (add_embedding_)
    time = time +
           (*add_embedding_)(concat({in.pooled_text, config_.addition->waves(in.time_ids).to(dtype)}, -1));
  Tensor x = conv_in_(in.latents);
  if (hint) x = x + hint;
  Tensors skips{x};
  for (const Level& level : down_) {
    for (const Stage& stage : level.stages) skips.push_back(x = stage(x, time, in.text));
    if (level.resampler) skips.push_back(x = (*level.resampler)(x));
  }
  for (const Stage& stage : middle_) x = stage(x, time, in.text);
  return {skips, x, time};
}

Tensor UNet::up(Features features, Tensor text) const {
  auto& [skips, x, time] = features;
  for (const Level& level : up_) {
    for (const Stage& stage : level.stages) x = stage(concat({x, pop(skips)}, -1), time, text);
    if (level.resampler) x = (*level.resampler)(upsample(x, skips.back().dim(1), skips.back().dim(2)));
  }
  return conv_out_.value()(silu(conv_norm_out_.value()(x)));
}

}  // namespace brume
