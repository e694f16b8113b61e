#include "config/contradictions.h"

#include "base/problems.h"
#include "config/schema.h"
#include "config/values.h"

namespace brume {
namespace {

// Takes whether something is wrong, the keys that then give way, and what to say.
using Rule = std::function<void(bool, std::initializer_list<std::string_view>, const std::string&)>;

void check_model(const Options& options, const Rule& refuse) {
  refuse(options.lightning_repo && !options.lightning_ckpt, {"lightning_repo"},
         "lightning_repo is set, but no file in it is named. Set lightning_ckpt.");
  refuse(options.lightning_ckpt && options.unet_checkpoint, {"unet_checkpoint"},
         "lightning_ckpt and unet_checkpoint both replace the UNet. Give only one of them.");
  refuse(
      options.lightning_ckpt && !options.lightning_from_pt && !options.lightning_ckpt->ends_with(".msgpack"),
      {"lightning_from_pt"},
      "lightning_from_pt is false, but lightning_ckpt is not a Flax file. Set it to true.");
  refuse(options.pretrained_model_name_or_path.empty(), {},
         "No model is named. Set pretrained_model_name_or_path, or start the file from a preset with a line "
         "like 'base: sd15'.");
}

void check_fine_tuning(const Options& options, const Rule& refuse) {
  refuse(options.trains_lora() && (options.train_new_unet || options.train_new_text_encoder),
         {"train_new_unet", "train_new_text_encoder"},
         "A LoRA adapts trained weights, so it cannot go with a model that starts from random ones. Set "
         "lora_rank=0, or train_new_unet=false train_new_text_encoder=false.");
  refuse(options.lora_init && (options.lora_alpha || !options.lora_targets.empty()),
         {"lora_alpha", "lora_targets"},
         "lora_init has its own layers and alpha. Leave lora_targets and lora_alpha unset.");
  refuse(options.class_data_dir && !options.class_prompt, {"class_data_dir"},
         "The pictures of class_data_dir need a caption. Set class_prompt, such as 'a photo of a dog'.");
  refuse(!options.instance_data_dir && (options.instance_prompt || options.class_prompt),
         {"instance_prompt", "class_prompt"},
         "instance_prompt and class_prompt are for DreamBooth. Set instance_data_dir to its pictures.");
}

void check_training(const Options& options, const Rule& refuse) {
  refuse(options.optimizer == Options::Optimizer::Prodigy && options.learning_rate < 0.01, {},
         std::format("prodigy finds the learning rate itself, and multiplies it by learning_rate. At {:g} it "
                     "would hardly train. Set learning_rate=1.",
                     options.learning_rate));
  refuse(!options.max_train_steps && !options.num_train_epochs, {"max_train_steps"},
         "The run has no length. Set max_train_steps or num_train_epochs.");
  refuse(options.train_new_text_encoder && !options.train_text_encoder, {"train_new_text_encoder"},
         "train_new_text_encoder would leave the text encoder random. Set train_text_encoder too.");
  const auto& bias = options.timestep_bias;
  refuse(bias.strategy == Options::BiasStrategy::Range && bias.begin >= bias.end, {"timestep_bias.strategy"},
         std::format("timestep_bias.begin ({}) must be less than timestep_bias.end ({}).", bias.begin,
                     bias.end));
}

void check_evaluation(const Options& options, const Rule& refuse) {
  refuse(options.eval_every && !options.eval_data_dir, {"eval_every", "early_stopping_patience"},
         "eval_every is set, but there is nothing to evaluate on. Set eval_data_dir.");
  refuse(options.early_stopping_patience && !options.eval_every, {"early_stopping_patience"},
         "early_stopping_patience counts evaluations, but there are none. Set eval_every.");
  refuse(options.timesteps_list.empty(), {"timesteps_list"},
         "timesteps_list is empty. Give it at least one timestep.");
}

void check_sampling(const Options& options, const Rule& refuse) {
  refuse(options.controlnet_model_name_or_path && !options.controlnet_image,
         {"controlnet_model_name_or_path"}, "A ControlNet needs a picture to follow. Set controlnet_image.");
  refuse(options.use_magcache && options.use_cfg_cache, {"use_cfg_cache"},
         "use_magcache and use_cfg_cache each choose the steps to cut short. Turn one of them off.");
  const std::size_t ratios = options.mag_ratios_base.size();
  refuse(options.use_magcache && (ratios == 0 || ratios % 2 != 0), {"use_magcache"},
         std::format(
             "use_magcache needs two ratios for each step in mag_ratios_base, which has {}. MaxDiffusion's "
             "files for Wan 14B list them.",
             ratios));
}

void check_places(const Options& options, const Rule& refuse) {
  refuse(options.run_name.contains('/') || options.run_name == "." || options.run_name == "..", {"run_name"},
         std::format(
             "run_name is '{:.80}', but must be the name of one folder. The path to it goes in output_dir.",
             options.run_name));
  refuse(options.dataset_type == Options::DatasetType::Folder && !options.train_data_dir &&
             !options.instance_data_dir && !options.dataset_name,
         {"dataset_type"}, "dataset_type is folder, but no folder is named. Set train_data_dir.");
  refuse(options.data_host_index >= options.data_host_count, {"data_host_index"},
         std::format("data_host_index is {}, but counts from 0 and must be below data_host_count ({}).",
                     options.data_host_index, options.data_host_count));
  refuse(options.metrics_file && options.metrics_file->native().contains("://"), {"metrics_file"},
         "metrics_file must be on this machine. For a run in a bucket, set gcs_metrics=true.");
  refuse(options.timing_metrics_file && options.timing_metrics_file->native().contains("://"),
         {"timing_metrics_file"}, "timing_metrics_file must be on this machine.");
}

void check_engine(const Options& options, const Rule& refuse) {
  using enum Options::Hardware;
  if (options.engine != Options::Engine::Native) return;
  refuse(
      options.hardware == Gpu || options.hardware == Tpu, {"hardware"},
      std::format("engine is native, which runs only on CPUs, but hardware is {}. Set one of them to auto.",
                  Codec<Options::Hardware>::write(options.hardware)));
  refuse(options.cpu_device_count > 1 || options.pjrt_plugin, {"engine"},
         "engine is native, but cpu_device_count and pjrt_plugin are for XLA. Set engine=auto.");
}

}  // namespace

void settle_contradictions(Options& options, Problems& problems) {
  const Rule refuse = [&](bool is_wrong, std::initializer_list<std::string_view> keys,
                          const std::string& message) {
    if (!is_wrong) return;
    problems.refuse(kOptionsArea, message);
    for (const std::string_view key : keys) reset_to_default(options, key);
  };
  for (const auto check : {check_model, check_fine_tuning, check_training, check_evaluation, check_sampling,
                           check_places, check_engine})
    check(options, refuse);
}

}  // namespace brume
