#include "jobs/evaluation_set.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "data/bad_samples.h"
#include "formats/records/dataset_files.h"
#include "jobs/provenance.h"

namespace brume {
namespace {

// A dataset's own split for evaluation, if it has one. In a plain folder, test_1.jpg is just a name.
std::optional<std::string> held_out_split(const std::string& folder, const Options& options) {
  const Storage storage(options.hub_token());
  for (const auto* split : {"validation", "test"}) {
    DatasetFiles found;
    const DatasetRequest request{.name = folder, .split = split, .takes_videos = [] { return true; }};
    if (!problem_of([&] { found = find_dataset_files(storage, request); }).empty()) continue;
    const auto is_in_subfolder = [&](const FileInfo& file) {
      return place_of(Path(file.address).parent_path()) != place_of(folder);
    };
    if (found.layout != Layout::Images || std::ranges::all_of(found.files, is_in_subfolder)) return split;
  }
  return std::nullopt;
}

}  // namespace

Options in_plain_order(Options options) {
  options.enable_data_shuffling = options.random_flip = options.shuffle_tags = options.folder_repeats = false;
  options.center_crop = true;
  options.caption_dropout = 0;
  options.class_prompt.reset();
  options.data_host_count = 1;
  options.data_host_index = 0;
  return options;
}

Options for_evaluation(const Options& training) {
  const Path& folder = training.eval_data_dir.value();
  if (std::error_code absent; !is_remote(folder.native()) && !std::filesystem::exists(folder, absent))
    fail<InputError>("eval_data_dir is {}, which does not exist.", folder.string());
  const std::optional<std::string> split = held_out_split(folder, training);
  const std::optional<Path> trained_on =
      training.train_data_dir ? training.train_data_dir : training.instance_data_dir;
  if (trained_on && place_of(*trained_on) == place_of(folder) &&
      split.value_or(training.train_split) == training.train_split)
    log::warn("eval_data_dir is the training data, so its loss cannot show overfitting.");
  Options options = in_plain_order(training);
  options.dataset_type = Options::DatasetType::Auto;
  options.train_data_dir = std::exchange(options.eval_data_dir, std::nullopt);
  options.hf_train_files = options.grain_train_files = {};
  options.dataset_name = options.dataset_config_name = options.hf_data_dir = std::nullopt;
  options.instance_data_dir = options.tfrecords_dir = std::nullopt;
  options.train_split = split.value_or(Options{}.train_split);
  if (!options.default_caption) options.default_caption = options.instance_prompt;
  options.max_train_samples.reset();
  options.masked_loss = false;
  return options;
}

}  // namespace brume
