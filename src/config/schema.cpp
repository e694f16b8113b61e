#include "config/schema.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "base/ascii.h"
#include "config/maxdiffusion_keys.h"
#include "config/spelling.h"
#include "config/values.h"

namespace brume {
namespace {

template <class Type>
std::vector<std::string> choices_of() {
  if constexpr (requires { Codec<Type>::names(); }) return Codec<Type>::names();
  return {};
}

template <class Type>
constexpr bool kIsList = false;
template <class Item>
constexpr bool kIsList<std::vector<Item>> = true;

// `Member` picks the option from an Options.
template <class Type, class Member>
Declaration declare(std::string_view section, std::string_view key, Member, Declaration::Role role,
                    Range range, std::string_view help) {
  return {.section = section,
          .key = key,
          .role = role,
          .range = range,
          .help = help,
          .is_list = kIsList<Type>,
          .choices = choices_of<Type>(),
          .read = [](Options& options, const Setting& setting,
                     const Range& allowed) { Member{}(options) = Codec<Type>::read(setting, allowed); },
          .reset =
              [](Options& options) {
                const Options defaults;
                Member{}(options) = Member{}(defaults);
              },
          .write = [](const Options& options) { return Codec<Type>::write(Member{}(options)); },
          .describe = Codec<Type>::describe};
}

std::vector<Declaration> declare_all() {
  std::vector<Declaration> table;
  std::string_view section;
#define SECTION(title) section = title;
#define OPTION(Type, key, initial, role, range, help)                                             \
  table.push_back(declare<decltype(Options{}.key)>(                                               \
      section, #key, [](auto& options) -> auto& { return options.key; }, Declaration::Role::role, \
      Range::range, help));
#define GROUP(group)
#define FIELD(group, Type, key, ...) OPTION(Type, group.key, __VA_ARGS__)
#define END_GROUP(group)
#include "config/options.def"
  return table;
}

// What diffusers' and kohya's scripts call an option, or people do, where its spelling is no clue.
const std::map<std::string, std::string> kNamesElsewhere{{"batch_size", "per_device_batch_size"},
                                                         {"checkpointing_steps", "checkpoint_every"},
                                                         {"checkpoints_total_limit", "keep_checkpoints"},
                                                         {"enable_bucket", "aspect_buckets"},
                                                         {"epochs", "num_train_epochs"},
                                                         {"gradient_checkpointing", "remat_policy"},
                                                         {"lr", "learning_rate"},
                                                         {"max_train_epochs", "num_train_epochs"},
                                                         {"min_snr_gamma", "snr_gamma"},
                                                         {"mixed_precision", "activations_dtype"},
                                                         {"model", "pretrained_model_name_or_path"},
                                                         {"network_alpha", "lora_alpha"},
                                                         {"network_dim", "lora_rank"},
                                                         {"output_name", "run_name"},
                                                         {"reg_data_dir", "class_data_dir"},
                                                         {"save_every_n_steps", "checkpoint_every"},
                                                         {"train_batch_size", "per_device_batch_size"},
                                                         {"unet_lr", "learning_rate"},
                                                         {"validation_prompt", "sample_prompts"}};

std::string advice_on(std::string_view unknown, std::vector<std::string> keys) {
  if (lower_case(unknown) == "steps")
    return "Training takes max_train_steps, and sampling num_inference_steps.";
  keys.append_range(std::views::keys(kNamesElsewhere));
  const std::string nearest = nearest_name(unknown, keys);
  const auto ours = kNamesElsewhere.find(nearest);
  return std::format("The nearest is {}.", ours == kNamesElsewhere.end() ? nearest : ours->second);
}

}  // namespace

std::string_view Declaration::group() const { return key.contains('.') ? key.substr(0, key.find('.')) : ""; }

const std::vector<Declaration>& declarations() {
  static const std::vector<Declaration> table = declare_all();
  return table;
}

const Declaration& declaration_of(const Setting& setting) {
  const std::string_view key = setting.key;
  std::vector<std::string> keys{"base"};
  for (const Declaration& declaration : declarations()) {
    if (declaration.key == key) return declaration;
    keys.emplace_back(declaration.key);
    if (!declaration.group().empty()) keys.emplace_back(declaration.group());
  }
  keys.append_range(maxdiffusion::keys());
  if (key == "base") refuse(setting, "base belongs in a file, and names one preset, like 'base: sd15'.");
  // What follows is a value, which may be a token.
  if (const auto end = key.find_first_of(":="); end != std::string_view::npos)
    refuse(setting,
           std::format("write '{:.80}: value', with a colon and a space after the key.", key.substr(0, end)));
  refuse(setting, std::format("there is no option '{:.80}'. {} `brume config sd15` lists them all.", key,
                              advice_on(key, keys)));
}

bool is_group(std::string_view key) {
  return !key.empty() && std::ranges::contains(declarations(), key, &Declaration::group);
}

bool is_under(std::string_view key, std::string_view name) {
  return key == name || key.substr(0, key.find('.')) == name;
}

void reset_to_default(Options& options, std::string_view key) {
  for (const Declaration& option : declarations())
    if (is_under(option.key, key)) option.reset(options);
}

}  // namespace brume
