#include "config/idle_options.h"

#include "base/log.h"
#include "config/schema.h"

namespace brume {

void warn_of_idle_options(const Options& options, const std::function<bool(std::string_view)>& is_typed) {
  const auto needs = [&](std::string_view key, bool met, std::string_view other) {
    if (!met && is_typed(key)) log::warn("{} has no effect without {}.", key, other);
  };
  const Options::BiasStrategy strategy = options.timestep_bias.strategy;
  needs("text_encoder_learning_rate", options.train_text_encoder, "train_text_encoder=true");
  for (const auto* key : {"timestep_bias.multiplier", "timestep_bias.portion"})
    needs(key, strategy != Options::BiasStrategy::None, "timestep_bias.strategy");
  for (const auto* key : {"timestep_bias.begin", "timestep_bias.end"})
    needs(key, strategy == Options::BiasStrategy::Range, "timestep_bias.strategy=range");

  for (const auto* key : {"names_which_can_be_saved", "names_which_can_be_offloaded"})
    needs(key, options.remat_policy == Options::Remat::Custom, "remat_policy=custom");
  for (const auto* key : {"lora_alpha", "lora_targets"}) needs(key, options.trains_lora(), "lora_rank");
  for (const auto* key : {"num_class_images", "prior_loss_weight"})
    needs(key, options.class_prompt.has_value(), "class_prompt");
  needs("prompt", !options.prompt_file || !is_typed("prompt_file"), "prompt_file unset");
  needs("keep_tags", options.shuffle_tags, "shuffle_tags=true");
  for (const auto* key : {"mask_dir", "mask_column"}) needs(key, options.masked_loss, "masked_loss=true");
  needs("shuffle_buffer_size", options.enable_data_shuffling, "enable_data_shuffling=true");
  for (const Declaration& option : declarations())
    if (option.key.starts_with("synthetic_"))
      needs(option.key, options.dataset_type == Options::DatasetType::Synthetic, "dataset_type=synthetic");
  for (const auto* key :
       {"eval_data_dir", "eval_max_number_of_samples_in_bucket", "enable_generate_video_for_eval"})
    needs(key, options.eval_every.has_value(), "eval_every");
  for (const auto* key : {"timesteps_list", "num_eval_samples"})
    needs(key, options.eval_every || options.split_eval || options.enable_eval_timesteps,
          "eval_every, split_eval or enable_eval_timesteps");
  needs("stream_weights", !options.train_text_encoder || options.trains_lora(), "a frozen model");
  for (const auto* key : {"adam_b1", "adam_b2", "adam_eps"})
    needs(key, options.optimizer != Options::Optimizer::Adafactor, "another optimizer than adafactor");
  needs("checkpoint_minutes", !options.checkpoint_every, "checkpoint_every unset");
  for (const auto* key : {"skip_first_n_steps_for_profiler", "profiler_steps"})
    needs(key, options.enable_profiler, "enable_profiler=true");
  for (const auto* key : {"controlnet_image", "controlnet_conditioning_scale", "controlnet_canny"})
    needs(key, options.controlnet_model_name_or_path.has_value(), "controlnet_model_name_or_path");
  for (const auto* key : {"mag_ratios_base", "magcache_thresh", "magcache_k", "retention_ratio"})
    needs(key, options.use_magcache, "use_magcache=true");
  needs("jax_cache_dir", options.compile_cache, "compile_cache=true");
}

}  // namespace brume
