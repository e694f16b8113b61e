#include "config/maxdiffusion_keys.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <span>

namespace brume::maxdiffusion {
namespace {

constexpr auto kHints = std::to_array<std::string_view>({
    "act_quantization_calibration_method",
    "allow_split_physical_axes",
    "aot_build_revision",
    "aot_cache_dir",
    "attention_sharding_uniform",
    "bwd_quantization_calibration_method",
    "cache_dreambooth_dataset",
    "compile_text_encoder",
    "compile_topology_num_slices",
    "controlnet_from_pt",
    "converted_weights_dir",
    "data_sharding",
    "enable_jax_named_scopes",
    "enable_ml_diagnostics",
    "enable_ondemand_xprof",
    "enable_tile_search",
    "enable_zero_execution_warmup",
    "flash_block_sizes.block_kv_compute",
    "flash_block_sizes.block_kv_dkv_compute",
    "flash_block_sizes.block_kv_dq",
    "flash_block_sizes.block_q_dq",
    "flash_block_sizes.use_fused_bwd_kernel",
    "fused_rope_block_s",
    "fused_rope_head_block",
    "jit_initializers",
    "logical_axis_rules",
    "mask_padding_tokens",
    "mesh_axes",
    "norm_num_groups",
    "pretrained_orbax_dir",
    "profiler",
    "profiler_gcs_path",
    "qwix_module_path",
    "replicate_vae",
    "scan_diffusion_loop",
    "scan_layers",
    "scheduler_dtype",
    "split_head_dim",
    "svg_active_end_layer",
    "svg_active_end_step",
    "svg_active_start_layer",
    "svg_active_start_step",
    "svg_flash_block_sizes",
    "svg_high_noise_density",
    "svg_include_first_frame",
    "svg_low_noise_density",
    "svg_profile_query_count",
    "svg_profile_seed",
    "svg_sample_max_row",
    "svg_spatial_density",
    "tile_search_iters",
    "tile_search_mode",
    "tile_search_out",
    "ulysses_attention_chunks",
    "ulysses_shards",
    "use_base2_exp",
    "use_batched_text_encoder",
    "use_experimental_scheduler",
    "use_fused_rope_kernel",
    "use_k_centering",
    "use_kv_cache",
    "vae_decode_chunk",
    "vae_encode_chunk",
    "vae_logical_axis_rules",
    "vae_spatial",
    "wan_cfg_before_unpatchify",
    "wan_cross_attn_kernel",
    "wan_cross_attn_prescale_kv",
    "wan_debug_cond_timers",
    "wan_fuse_qk_prescale",
    "wan_patch_embed_mode",
    "wan_rope_accum",
    "wan_rope_norm_mode",
    "wan_seq_pad",
    "wan_splash_transpose_out",
    "wan_ulysses_out_a2a",
    "weight_quantization_calibration_method",
});

constexpr auto kDead = std::to_array<std::string_view>(
    {"data_files_pattern", "enable_mllog", "extracted_files_dir", "global_batch_size", "load_tfrecord_cached",
     "quantization_calibration_method", "quantization_local_shard_count", "scale_lr", "tensorboard_dir"});

// translate() reads these.
constexpr auto kTranslated = std::to_array<std::string_view>(
    {"checkpoint_dir", "clip_model_name_or_path", "enable_lora", "flux_name", "model_name", "model_type",
     "opt_enable_grad_clipping", "opt_enable_grad_global_norm_clipping", "prompt_2", "save_config_to_gcs",
     "t5xxl_model_name_or_path", "use_controlnet", "use_qwix_quantization", "use_sen_cache",
     "use_svg_attention", "use_vace_cache", "wan_transformer_pretrained_model_name_or_path",
     "write_timing_metrics", kLoraConfig});

// And these, which take lists. A LoRA's own file gives its rank and format, and nothing needs its name.
constexpr auto kLists = std::to_array<std::string_view>(
    {"lora_config.adapter_name", "lora_config.from_pt", "lora_config.lora_model_name_or_path",
     "lora_config.rank", "lora_config.scale", "lora_config.weight_name", "mag_ratios_base_480p",
     "mag_ratios_base_720p"});

const std::map<std::string_view, std::string_view> kOtherNames{
    {"diffusion_scheduler_config._class_name", "sampler"},
    {"magcache_K", "magcache_k"},
    {"max_sequence_length", "max_caption_tokens"},
    {"train_new_flux", "train_new_unet"}};

}  // namespace

std::vector<std::string> keys() {
  std::vector<std::string> all;
  for (const std::string_view key : std::views::keys(kOtherNames)) all.emplace_back(key);
  for (const std::span<const std::string_view> some :
       {std::span<const std::string_view>(kHints), {kDead}, {kTranslated}, {kLists}})
    for (const std::string_view key : some) all.emplace_back(key);
  return all;
}

bool has_key(std::string_view key) {
  static const std::vector<std::string> all = keys();
  return std::ranges::contains(all, key);
}

bool takes_list(std::string_view key) { return std::ranges::contains(kLists, key); }

bool is_hint(std::string_view key) { return std::ranges::contains(kHints, key); }
bool is_dead(std::string_view key) { return std::ranges::contains(kDead, key); }

std::optional<std::string_view> option_named(std::string_view key) {
  const auto found = kOtherNames.find(key);
  return found == kOtherNames.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace brume::maxdiffusion
