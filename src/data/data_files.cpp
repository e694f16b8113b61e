#include "data/data_files.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/log.h"
#include "formats/records/datasets/file_names.h"
#include "formats/records/datasets/picture_names.h"
#include "formats/video.h"

namespace brume {
namespace {

constexpr auto kDefaultDataset = "diffusers/pokemon-gpt4-captions";
constexpr std::string_view kFileOfRuns = "/logs/host-0.log";

// Text files and JSON lie beside pictures for many reasons, so only tables that hold pictures outvote them.
bool holds_loose_pictures(const std::vector<FileInfo>& files, const DatasetRequest& request) {
  std::vector<FileInfo> voters = datasets::data_files(files, {});
  std::erase_if(voters, [&](const FileInfo& file) {
    if (has_video_extension(file.address)) return !request.takes_videos();
    return std::ranges::contains(std::array{Layout::Json, Layout::Csv, Layout::Text},
                                 layout_of_file(file.address));
  });
  // The captions of RAW files would otherwise be taken for tables.
  if (voters.empty() && std::ranges::any_of(files, is_camera_raw, &FileInfo::address)) return true;
  return datasets::commonest_layout(voters) == Layout::Images;
}

}  // namespace

std::string save_location(const Options& options) {
  return options.dataset_save_location.value_or(options.output_dir / ".cache");
}

std::vector<std::string> other_folders(const Options& options) {
  std::vector<std::string> folders{options.output_dir, options.output_dir / options.run_name,
                                   save_location(options)};
  for (const std::optional<Path>& folder :
       {options.class_data_dir, options.mask_dir, options.dump_dir, options.eval_data_dir})
    if (folder) folders.emplace_back(*folder);
  return folders;
}

DatasetRequest request_of(const Options& options) {
  using enum Options::DatasetType;
  DatasetRequest request{
      .patterns = options.grain_train_files.empty() ? options.hf_train_files : options.grain_train_files,
      .config = options.dataset_config_name.value_or(""),
      .split = options.train_split,
      .subfolder = options.hf_data_dir.value_or(""),
      .layout = layout_named(options.dataset_name.value_or("")),
      .excluded = other_folders(options)};
  const bool has_records = options.dataset_type == TfRecord || options.dataset_type == Grain;
  if (options.train_data_dir) {
    request.name = *options.train_data_dir;
    if (std::error_code absent; !is_remote(request.name) && !std::filesystem::exists(request.name, absent))
      fail<InputError>(
          "train_data_dir is {}, which does not exist. For a dataset on the Hub, set dataset_name.",
          request.name);
  } else if (options.tfrecords_dir && request.patterns.empty() && (has_records || !options.dataset_name)) {
    request.name = *options.tfrecords_dir;
  } else if (!request.layout && options.grain_train_files.empty()) {
    request.name = options.dataset_name.value_or("");
  }
  if (request.name.empty() && request.patterns.empty()) {
    if (has_records || request.layout)
      fail<InputError>("No files are named. Set train_data_dir, hf_train_files or grain_train_files.");
    log::info("No data is named, so training on {}. Set train_data_dir to use your own.", kDefaultDataset);
    request.name = kDefaultDataset;
  }
  if (!request.name.empty() && is_default(options, "train_split"))
    request.excluded.push_back(Path(request.name) / "eval_timesteps");  // of split_eval
  if (options.dataset_type == TfRecord) request.layout = Layout::TfRecord;
  if (options.dataset_type == Grain || !options.grain_train_files.empty())
    request.layout = Layout::ArrayRecord;
  if (options.dataset_type == Folder) request.layout = Layout::Images;
  return request;
}

DatasetFiles whole_folder(const Storage& storage, const std::string& folder,
                          const std::vector<std::string>& excluded) {
  if (std::error_code absent; !is_remote(folder) && !std::filesystem::is_directory(folder, absent))
    fail<InputError>("There is no folder {}.", folder);
  std::vector<FileInfo> files = storage.list(folder, excluded);
  // The previews of earlier runs are not data either.
  std::vector<std::string> runs;
  for (const FileInfo& file : files)
    if (file.address.ends_with(kFileOfRuns))
      runs.push_back(file.address.substr(0, file.address.size() - kFileOfRuns.size() + 1));
  for (const std::string& run : runs)
    std::erase_if(files, [&](const FileInfo& file) { return file.address.starts_with(run); });
  return {.root = folder, .files = std::move(files)};
}

// `datasets` would take train_station.jpg for a split, and leave out all other photographs.
DatasetFiles find_files(const Storage& storage, const DatasetRequest& request, const Options& options) {
  const bool may_be_plain = options.train_data_dir &&
                            request.layout.value_or(Layout::Images) == Layout::Images &&
                            !options.dataset_config_name && !options.hf_data_dir &&
                            is_default(options, "train_split") && !storage.find(request.name);
  if (!may_be_plain) return find_dataset_files(storage, request);
  DatasetFiles all = whole_folder(storage, request.name, request.excluded);
  const std::string split = Path(request.name) / request.split / "";
  const bool has_split =
      std::ranges::any_of(all.files, [&](const FileInfo& file) { return file.address.starts_with(split); });
  if (!has_split && (request.layout || holds_loose_pictures(all.files, request))) return all;
  DatasetFiles chosen = find_dataset_files(storage, request);
  if (chosen.layout == Layout::Images && chosen.files.size() < all.files.size())
    log::info("Reading the {} split of {}, and not the rest.", request.split, request.name);
  return chosen;
}

Index bytes_of(const DatasetFiles& files) {
  return std::ranges::fold_left(std::views::transform(files.files, &FileInfo::size), Index{0}, std::plus{});
}

}  // namespace brume
