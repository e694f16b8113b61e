#include "config/options.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/problems.h"
#include "config/built_in.h"
#include "config/contradictions.h"
#include "config/idle_options.h"
#include "config/maxdiffusion.h"
#include "config/schema.h"
#include "config/settings.h"
#include "config/spelling.h"
#include "config/values.h"

namespace brume {
namespace {

constexpr Index kLargestFile = Index{1} << 20;

// Where a value came from. A later layer outranks an earlier one.
enum class Layer : std::uint8_t { Default, Preset, File, CommandLine };

bool is_preset(const std::string& name) { return std::ranges::contains(preset_names(), name); }

std::string offer_presets(const std::string& typed) {
  return std::format("Did you mean {}? The presets are {}.", nearest_name(typed, preset_names()),
                     joined(preset_names()));
}

class Loader {
 public:
  explicit Loader(Problems& problems) : problems_(&problems) {}

  void add_preset(const std::string& name) {
    add_defaults(open_yaml(built_in_files("").at(name + ".yml"), "Preset " + name));
  }

  void add_defaults(const std::vector<Setting>& settings) {
    add(settings, Layer::Preset);
    if (!options_.pretrained_model_name_or_path.empty())
      presets_model_ = options_.pretrained_model_name_or_path;
  }

  // Adds the preset that the file starts from, and gives its own settings.
  std::vector<Setting> open_yaml(const std::string& text, const std::string& file) {
    std::vector<Setting> own;
    for (const Setting& setting : settings_in_yaml(text, file, *problems_)) {
      if (setting.key == "base") {
        const std::string base = Codec<std::string>::read(setting);
        if (!is_preset(base))
          refuse(setting, std::format("there is no preset '{:.80}'. {}", base, offer_presets(base)));
        add_preset(base);
      } else if (setting.key == "config_version") {
        if (Codec<Index>::read(setting, Range::at_least(1)) > kConfigVersion)
          refuse(setting, "a newer version of Brume wrote this file. Update Brume to read it.");
      } else {
        own.push_back(setting);
      }
    }
    return own;
  }

  void add(const std::vector<Setting>& settings, Layer layer) {
    for (const Setting& setting : settings)
      problems_->attempt(kOptionsArea,
                         [&] { is_group(setting.key) ? reset_group(setting) : set(setting, layer); });
  }

  // Where two options exclude each other, the one from the earlier layer gives way.
  Options settled() && {
    warn_of_idle_options(options_,
                         [this](std::string_view key) { return layers_[key] == Layer::CommandLine; });
    adapt_defaults();
    settle_open_sizes("ici", {&options_.ici_data_parallelism, &options_.ici_fsdp_parallelism,
                              &options_.ici_context_parallelism, &options_.ici_tensor_parallelism});
    settle_open_sizes("dcn", {&options_.dcn_data_parallelism, &options_.dcn_fsdp_parallelism,
                              &options_.dcn_context_parallelism, &options_.dcn_tensor_parallelism});

    if (options_.max_train_steps && options_.num_train_epochs) {
      if (first_yields("max_train_steps", "num_train_epochs", "both set the length of the run")) {
        options_.max_train_steps.reset();
      } else {
        options_.num_train_epochs.reset();
      }
    }
    if (layers_["prompt"] > layers_["prompt_file"]) options_.prompt_file.reset();
    settle_data();
    if (options_.train_text_encoder && options_.cache_latents_text_encoder_outputs) {
      if (layers_["cache_latents_text_encoder_outputs"] >= layers_["train_text_encoder"]) {
        problems_->refuse(
            kOptionsArea,
            "cache_latents_text_encoder_outputs and train_text_encoder are both on, but the outputs of an "
            "encoder that trains cannot be cached. Turn one of them off.");
      }
      options_.cache_latents_text_encoder_outputs = false;
    }
    return std::move(options_);
  }

 private:
  void set(const Setting& setting, Layer layer) {
    const Declaration& declaration = declaration_of(setting);
    declaration.read(options_, setting, declaration.range);
    layers_[declaration.key] = layer;
    if (layer >= Layer::File) options_.given_keys.emplace(declaration.key);
  }

  // What suits one option depends on some others, unless the user has chosen.
  void adapt_defaults() {
    const auto suggest = [&](std::string_view key, auto& option, const auto& value) {
      if (!options_.given(key)) option = value;
    };
    if (presets_model_ != options_.pretrained_model_name_or_path)
      suggest("base_model", options_.base_model, presets_model_);
    if (options_.given("resolution")) {  // in place of a preset's size
      for (auto [key, side] : {std::pair{"height", &options_.height}, {"width", &options_.width}})
        suggest(key, *side, std::nullopt);
    }
    if (options_.split_eval && options_.tfrecords_dir && !options_.eval_data_dir)
      options_.eval_data_dir = *options_.tfrecords_dir / "eval_timesteps";
    if (options_.trains_lora()) {
      suggest("learning_rate", options_.learning_rate, 1e-4);
      suggest("text_encoder_learning_rate", options_.text_encoder_learning_rate, 5e-5);
      suggest("weights_dtype", options_.weights_dtype, DType::F32);
      std::vector<std::string> targets;  // "to_q,to_v" is two
      for (const std::string& listed : options_.lora_targets)
        for (const auto target : std::views::split(listed, ','))
          targets.emplace_back(std::from_range, target);
      options_.lora_targets = targets;
    }
    if (options_.optimizer == Options::Optimizer::Prodigy) {
      for (auto [key, rate] : {std::pair{"learning_rate", &options_.learning_rate},
                               {"text_encoder_learning_rate", &options_.text_encoder_learning_rate}})
        if (!options_.given(key) || layers_[key] < layers_["optimizer"])
          *rate = 1;  // it was another optimiser's
    }
    if (const std::optional<std::string>& file = options_.lightning_ckpt) {
      suggest("do_classifier_free_guidance", options_.do_classifier_free_guidance,
              options_.given("guidance_scale"));
      auto& spacing = options_.diffusion_scheduler_config.timestep_spacing;
      if (!spacing) spacing = Options::Spacing::Trailing;
      for (const Index steps : {1, 2, 4, 8})
        if (file->contains(std::format("_{}step", steps)))
          suggest("num_inference_steps", options_.num_inference_steps, steps);
    }
  }

  // Of the keys that each name the data, the one from the latest layer stays.
  void settle_data() {
    using enum Options::DatasetType;
    Options& all = options_;
    const bool built_in = all.dataset_type == Synthetic || all.dataset_type == Shapes;
    std::vector<std::string_view> keys;
    for (const auto& [key, is_set] : {std::pair{"dataset_type", built_in},
                                      {"train_data_dir", all.train_data_dir.has_value()},
                                      {"instance_data_dir", all.instance_data_dir.has_value()},
                                      {"hf_train_files", !all.hf_train_files.empty()},
                                      {"grain_train_files", !all.grain_train_files.empty()}})
      if (is_set) keys.emplace_back(key);
    std::ranges::stable_sort(keys, {}, [&](std::string_view key) { return layers_[key]; });
    if (keys.size() > 1) first_yields(keys[keys.size() - 2], keys.back(), "name different data");
    for (const std::string_view key : keys)
      if (key != keys.back()) reset_to_default(all, key);

    if (keys.empty() || !all.dataset_name) return;
    const bool is_later = layers_["dataset_name"] > layers_[keys.back()];
    if (keys.back() == "dataset_type" && is_later) {
      all.dataset_type = Auto;
    } else if (keys.back() != "hf_train_files" && layers_["dataset_name"] == Layer::CommandLine) {
      log::warn("dataset_name has no effect, because {} is set.", keys.back());
    }
  }

  // A map replaces the whole group.
  void reset_group(const Setting& setting) {
    if (!std::holds_alternative<std::monostate>(setting.value)) {
      const auto field = std::ranges::find(declarations(), setting.key, &Declaration::group);
      refuse(setting,
             std::format("{} takes a map. Give one, or set a field such as {}.", setting.key, field->key));
    }
    reset_to_default(options_, setting.key);
  }

  // A -1 in a mesh gives way to one from a later layer.
  void settle_open_sizes(std::string_view prefix, const std::array<Index*, 4>& sizes) {
    std::multimap<Layer, Index*> open;
    for (const auto& [axis, size] : std::views::zip(std::array{"data", "fsdp", "context", "tensor"}, sizes)) {
      const auto set = layers_.find(std::format("{}_{}_parallelism", prefix, axis));
      if (*size == -1) open.emplace(set == layers_.end() ? Layer::Default : set->second, size);
    }
    for (const auto& [layer, size] : open)
      if (layer < open.rbegin()->first) *size = 1;
  }

  bool first_yields(std::string_view first, std::string_view second, std::string_view conflict) {
    if (layers_[first] == layers_[second])
      problems_->refuse(kOptionsArea,
                        std::format("{} and {} {}. Give only one of them.", first, second, conflict));
    return layers_[first] < layers_[second];
  }

  Problems* problems_;
  Options options_;
  std::optional<std::string> presets_model_;
  std::map<std::string_view, Layer> layers_;
};

}  // namespace

bool Options::given(std::string_view key) const {
  return std::ranges::any_of(given_keys,
                             [name = key](std::string_view each) { return is_under(each, name); });
}

Options load_options(const std::string& config, const std::vector<std::string>& overrides) {
  Problems problems;
  Options options = load_options(config, overrides, problems);
  problems.raise();
  return options;
}

Options load_options(const std::string& config, const std::vector<std::string>& overrides,
                     Problems& problems) {
  Loader loader(problems);
  UserSettings settings;
  if (is_preset(config)) {
    loader.add_preset(config);
  } else if (std::error_code absent; std::filesystem::exists(config, absent)) {
    settings.file = loader.open_yaml(read_file(config, kLargestFile), config);
  } else if (config.contains('=')) {
    fail<InputError>("A preset or a YAML file must come before key=value. The presets are {}.",
                     joined(preset_names()));
  } else {
    fail<InputError>("There is no file or preset named '{}'. {}", config, offer_presets(Path(config).stem()));
  }
  settings.command_line = settings_in_overrides(overrides, problems);
  maxdiffusion::translate(settings, problems);
  loader.add_defaults(settings.defaults);
  loader.add(settings.file, Layer::File);
  loader.add(settings.command_line, Layer::CommandLine);

  Options options = std::move(loader).settled();
  if (options.run_name.empty()) options.run_name = is_preset(config) ? config : Path(config).stem().string();
  settle_contradictions(options, problems);
  return options;
}

bool is_default(const Options& options, std::string_view key) {
  return std::ranges::all_of(declarations(), [&](const Declaration& option) {
    return !is_under(option.key, key) || option.write(options) == option.write({});
  });
}

std::vector<OptionChange> training_changes(const Options& before, const Options& after) {
  const bool length_counts =
      !before.learning_rate_schedule_steps &&
      (before.warmup_steps_fraction > 0 || before.lr_schedule != Options::LrSchedule::Constant);
  std::vector<OptionChange> changes;
  for (const Declaration& option : declarations()) {
    const bool is_length = option.key == "max_train_steps" || option.key == "num_train_epochs";
    const bool is_size_of_clips = before.num_frames && (option.key == "height" || option.key == "width");
    const bool counts =
        is_length ? length_counts : is_size_of_clips || option.role == Declaration::Role::Training;
    if (counts && option.write(before) != option.write(after))
      changes.push_back({std::string(option.key), option.write(before), option.write(after)});
  }
  return changes;
}

}  // namespace brume
