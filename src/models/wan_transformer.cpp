#include "models/wan_transformer.h"

namespace brume::wan {
namespace {

// A head's shares for the frame, the row and the column.
Shape rotary_widths(Index head_width) {
  const Index third = 2 * (head_width / 6);
  return {head_width - 2 * third, third, third};
}

}  // namespace

Transformer::Config::Config(const ModelConfig& file)
    : block{.heads = file.integer("num_attention_heads", 40),
            .head_width = file.integer("attention_head_dim", 128, {6, ModelConfig::kWidth.most}),
            .mlp_width = file.integer("ffn_dim", 13824),
            .epsilon = static_cast<float>(file.positive("eps", 1e-6)),
            .normalizes_cross_attention = file.flag("cross_attn_norm", true),
            .sees_image = file.has("image_dim")},
      patch(file.integers("patch_size", {1, 2, 2}, {1, 16})),
      in_channels(file.integer("in_channels", 16)),
      out_channels(file.integer("out_channels", file.is_null("out_channels") ? in_channels : 16)),
      blocks(file.integer("num_layers", 40, ModelConfig::kDepth)),
      wave_width(file.integer("freq_dim", 256)),
      text_width(file.integer("text_dim", 4096)),
      image_width(file.integer("image_dim", 0)) {
  file.require({{"_class_name", R"("WanTransformer3DModel")"},
                {"qk_norm", R"("rms_norm_across_heads")"},
                {"pos_embed_seq_len", "null"}});
  if (block.width > ModelConfig::kWidth.most) file.refuse("num_attention_heads", "that is too wide a model");
  if (block.head_width % 2 != 0) file.refuse("attention_head_dim", "it must be even");
  if (wave_width % 2 != 0) file.refuse("freq_dim", "it must be even");
  if (patch.size() != 3) file.refuse("patch_size", "it must list frames, rows and columns");
  if (file.integer("added_kv_proj_dim", 0) != (block.sees_image ? block.width : 0))
    file.refuse("added_kv_proj_dim",
                "it must be the width of all heads if image_dim is set, and null otherwise");
}

Transformer::Transformer(const Scope& root, const Config& config)
    : config_(config),
      patch_embedding_(root / "patch_embedding", config.in_channels, config.block.width, config.patch),
      time_embedder_{root / "condition_embedder.time_embedder",
                     config.wave_width,
                     config.block.width,
                     silu,
                     {.precise = true}},
      time_proj_(root / "condition_embedder.time_proj", config.block.width, 6 * config.block.width),
      text_embedder_{root / "condition_embedder.text_embedder", config.text_width, config.block.width,
                     tanh_gelu},
      image_embedder_(when<ImageEmbedder>(config.block.sees_image, root / "condition_embedder.image_embedder",
                                          config.image_width, config.block.width)),
      modulation_(root, 2, config.block.width),
      proj_out_(root / "proj_out", config.block.width, element_count(config.patch) * config.out_channels) {
  for (Index i = 0; i < config.blocks; ++i) blocks_.push_back({root / "blocks" / i, config.block});
}

Tensor Transformer::operator()(const Inputs& in, const Detour& detour) const {
  const Shape& patch = config_.patch;
  const Index batch = in.latents.dim(0);
  Tensor x = patch_embedding_.of_patches(in.latents);
  const Shape grid{x.dim(1), x.dim(2), x.dim(3)};
  const Tensor time = time_embedder_(Sinusoids{config_.wave_width}(in.timesteps));
  Conditions given{.time = time_proj_(silu(time).to(x.dtype())).to(DType::F32),
                   .turns = rotary_turns(x.graph(), grid, rotary_widths(config_.block.head_width)),
                   .text = text_embedder_(in.text),
                   .image = image_embedder_ ? (*image_embedder_)(in.image) : Tensor{}};

  x = x.reshape({batch, -1, config_.block.width});
  const auto through_blocks = [&](Tensor tokens) {
    for (Index number = 0; const Block& block : blocks_) {
      given.dropout = in.dropout.fork(number++);
      tokens = block(tokens, given);
    }
    return tokens;
  };
  x = detour ? detour(x, through_blocks) : through_blocks(x);
  const Tensors shift_and_scale = modulation_(time);
  x = proj_out_(modulated_norm(x, shift_and_scale[0], shift_and_scale[1], config_.block.epsilon));

  return x.reshape({batch, grid[0], grid[1], grid[2], patch[0], patch[1], patch[2], -1})
      .transpose({0, 1, 4, 2, 5, 3, 6, 7})
      .reshape({batch, in.latents.dim(1), in.latents.dim(2), in.latents.dim(3), config_.out_channels});
}

}  // namespace brume::wan
