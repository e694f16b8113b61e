#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/files.h"

namespace brume {

class Problems;

// One plain member for each entry of options.def, such as `seed` and `timestep_bias.portion`.
struct Options {
  enum class Attention : std::uint8_t { Flash, Ring, Blockwise, DotProduct };
  enum class BiasStrategy : std::uint8_t { None, Earlier, Later, Range };
  enum class DatasetType : std::uint8_t { Auto, Folder, Hf, Tf, TfRecord, Grain, Synthetic, Shapes };
  enum class Engine : std::uint8_t { Auto, Native, Xla };
  enum class Frozen : std::uint8_t { Float32, Bfloat16, Int8 };
  enum class Hardware : std::uint8_t { Auto, Cpu, Gpu, Tpu };
  enum class LrSchedule : std::uint8_t { Constant, Cosine, Linear };
  enum class Optimizer : std::uint8_t { AdamW, AdamW8Bit, Adafactor, Prodigy };
  enum class Precision : std::uint8_t { Default, High, Highest };
  enum class Prediction : std::uint8_t { Epsilon, V };
  enum class Quantization : std::uint8_t { None, Float8 };
  enum class RecordFormat : std::uint8_t { TfRecord, ArrayRecord };
  enum class Remat : std::uint8_t {
    Auto,
    None,
    Full,
    SaveProducts,
    OffloadProducts,
    OffloadHiddenStates,
    Custom
  };
  enum class Sampler : std::uint8_t { Ddim, Pndm, Euler, DpmSolver, UniPc };
  enum class Spacing : std::uint8_t { Leading, Trailing, Linspace };
  enum class TimestepSampling : std::uint8_t { Uniform, LogitNormal, ResolutionShifted, UniformShifted };

  // NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define SECTION(title)
#define OPTION(Type, key, initial, ...) Type key = initial;
#define GROUP(group) struct {
#define FIELD(group, ...) OPTION(__VA_ARGS__)
#define END_GROUP(group) \
  }                      \
  group;
#include "config/options.def"
  // NOLINTEND(bugprone-macro-parentheses)

  // The keys that the user's files or overrides set, as opposed to a preset or a default. Fields are dotted.
  std::set<std::string, std::less<>> given_keys;

  [[nodiscard]] bool given(std::string_view key) const;  // for a group, whether any field was
  [[nodiscard]] std::string hub_token() const { return hf_access_token.value_or(""); }  // empty if unset
  [[nodiscard]] bool trains_lora() const { return lora_rank > 0 || lora_init; }
};

// The defaults, then `config` (a YAML file or a preset's name), then each "key=value" of `overrides`. An
// InputError refuses unknown keys, bad values and contradictions. In the result:
// - run_name and pretrained_model_name_or_path are not empty;
// - exactly one of max_train_steps and num_train_epochs is set;
// - at most one of train_data_dir, instance_data_dir, hf_train_files and grain_train_files is set, and
//   none if dataset_type is Synthetic or Shapes;
// - cache_latents_text_encoder_outputs is off if train_text_encoder is on.
[[nodiscard]] Options load_options(const std::string& config, const std::vector<std::string>& overrides = {});

// The same, but a setting that is refused is noted in `problems` and left out, so the above may not hold.
[[nodiscard]] Options load_options(const std::string& config, const std::vector<std::string>& overrides,
                                   Problems& problems);

// For a group, whether every field is.
[[nodiscard]] bool is_default(const Options& options, std::string_view key);

// Every option but the secrets, as a file that load_options reads back.
[[nodiscard]] std::string to_yaml(const Options& options, bool with_help = false);

struct OptionChange {
  std::string key;
  std::string before;
  std::string after;
};

// The differences that would make a run resumed under `after` train otherwise than under `before`. A run's
// length counts only if the learning rate's schedule depends on it.
[[nodiscard]] std::vector<OptionChange> training_changes(const Options& before, const Options& after);

}  // namespace brume
