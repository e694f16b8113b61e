#include "models/unet_config.h"

#include <array>
#include <format>

namespace brume {
namespace {

void refuse_other_architectures(const ModelConfig& file, bool is_whole) {
  file.require({{"_class_name", is_whole ? R"("UNet2DConditionModel")" : R"("ControlNetModel")"},
                {"act_fn", R"("silu")"},
                {"attention_type", R"("default")"},
                {"center_input_sample", "false"},
                {"class_embed_type", "null"},
                {"class_embeddings_concat", "false"},
                {"conv_in_kernel", "3"},
                {"conv_out_kernel", "3"},
                {"cross_attention_norm", "null"},
                {"downsample_padding", "1"},
                {"dropout", "0"},
                {"dual_cross_attention", "false"},
                {"encoder_hid_dim", "null"},
                {"encoder_hid_dim_type", "null"},
                {"mid_block_scale_factor", "1"},
                {"mid_block_type", R"("UNetMidBlock2DCrossAttn")"},
                {"num_attention_heads", "null"},
                {"num_class_embeds", "null"},
                {"only_cross_attention", "false"},
                {"resnet_out_scale_factor", "1"},
                {"resnet_skip_time_act", "false"},
                {"resnet_time_scale_shift", R"("default")"},
                {"reverse_transformer_layers_per_block", "null"},
                {"time_cond_proj_dim", "null"},
                {"time_embedding_act_fn", "null"},
                {"time_embedding_type", R"("positional")"},
                {"timestep_post_act", "null"}});
}

// For each block, 1 if it attends to the text.
std::vector<Index> read_blocks(const ModelConfig& file, std::string_view key,
                               const std::array<std::string_view, 2>& names, std::vector<Index> usual,
                               std::size_t count) {
  std::vector<Index> blocks = file.has(key) ? file.positions(key, names) : std::move(usual);
  if (blocks.size() != count)
    file.refuse(key, std::format("it must list {} blocks, as block_out_channels does", count));
  return blocks;
}

}  // namespace

UNetConfig::UNetConfig(const ModelConfig& file, Kind of_kind)
    : kind(of_kind),
      in_channels(file.integer("in_channels", 4)),
      out_channels(file.integer("out_channels", 4)),
      text_width(file.integer("cross_attention_dim", 1280)),
      has_middle(!file.is_null("mid_block_type")),
      time_waves{0, file.flag("flip_sin_to_cos", true), file.number("freq_shift", 0)} {
  const bool is_whole = kind == Kind::Whole;
  refuse_other_architectures(file, is_whole);
  const std::vector<Index> widths = file.integers("block_out_channels", {320, 640, 1280, 1280});
  const std::size_t count = widths.size();
  const auto down =
      read_blocks(file, "down_block_types", {"DownBlock2D", "CrossAttnDownBlock2D"}, {1, 1, 1, 0}, count);
  const auto up =
      is_whole ? read_blocks(file, "up_block_types", {"UpBlock2D", "CrossAttnUpBlock2D"}, {0, 1, 1, 1}, count)
               : std::vector<Index>(count);
  const auto layers = file.each("layers_per_block", count, 2, ModelConfig::kDepth);
  const auto depths = file.each("transformer_layers_per_block", count, 1, ModelConfig::kDepth);
  const auto heads =
      file.each("attention_head_dim", count, 8);  // diffusers' misnomer for the number of heads
  resnet = {.groups = file.integer("norm_num_groups", 32),
            .epsilon = static_cast<float>(file.positive("norm_eps", 1e-5)),
            .time_width = file.integer("time_embedding_dim", 4 * widths[0])};
  if (widths[0] % 2 != 0) file.refuse("block_out_channels", "the first must be even");
  time_waves.width = widths[0];
  if (file.has("addition_embed_type")) {
    file.require({{"addition_embed_type", R"("text_time")"}});
    addition = {file.integer("projection_class_embeddings_input_dim", 2816), time_waves};
    addition->waves.width = file.integer("addition_time_embed_dim", 256);
    if (addition->waves.width % 2 != 0) file.refuse("addition_time_embed_dim", "it must be even");
  }

  for (std::size_t i = 0; i < count; ++i) {
    const Level& level =
        levels.emplace_back(widths[i], layers[i], down[i] != 0, up[count - 1 - i] != 0,
                            TransformerSpec{widths[i], heads[i], text_width, depths[i], resnet.groups,
                                            file.flag("use_linear_projection", false)});
    if (level.width % resnet.groups != 0)
      file.refuse("norm_num_groups", "it must divide each of block_out_channels");
    const bool attends = level.attends_down || level.attends_up || (has_middle && i + 1 == count);
    if (attends && level.width % heads[i] != 0)
      file.refuse("attention_head_dim", "it must divide each of block_out_channels");
  }
}

}  // namespace brume
