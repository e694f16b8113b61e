#include "formats/records/dataset_files.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/log.h"
#include "formats/records/datasets/card.h"
#include "formats/records/datasets/picture_names.h"
#include "formats/records/datasets/saved.h"
#include "formats/records/datasets/splits.h"
#include "formats/records/pusa.h"
#include "formats/video.h"
#include "storage/hub_repository.h"

namespace brume {
namespace datasets {
namespace {

std::string common_folder(const Files& files) {
  std::string_view common = files.front().address;
  for (const FileInfo& file : files)
    common = {common.begin(), std::ranges::mismatch(common, file.address).in1};
  return std::string(folder_of(common));
}

// The same however a folder is reached.
std::string real_folder(const std::string& folder) {
  std::error_code absent;
  return as_folder(is_remote(folder)
                       ? folder
                       : std::filesystem::canonical(folder.empty() ? "." : folder, absent).string());
}

class Finder {
 public:
  Finder(const Storage& storage, const DatasetRequest& request, std::string root)
      : storage_(&storage),
        request_(&request),
        splits_(split_names(request.split)),
        root_(std::move(root)),
        folder_(as_folder(root_, request.subfolder)) {}

  DatasetFiles by_patterns(const std::vector<std::string>& patterns) {
    Files files;
    for (const std::string& pattern : patterns) {
      Files found = glob(pattern);
      const bool is_relative = !root_.empty() && !is_remote(pattern) && !pattern.starts_with('/');
      if (!found.empty() && is_relative)
        log::warn("{} is read from the working folder. To read it from the dataset, write {}.", pattern,
                  folder_ + pattern);
      if (found.empty() && is_relative) found = glob(folder_ + pattern);
      if (found.empty())
        fail<InputError>("No file matches {}{}.", pattern, is_relative ? ", here or in " + folder_ : "");
      files.append_range(found | std::views::as_rvalue);
    }
    const Files named = usable(files);
    DatasetFiles chosen = of_named_files(std::move(files), std::format("{:n:s}", patterns));
    const auto is_of_another_format = [&](const FileInfo& file) {
      return layout_of_file(file.address) != chosen.layout && !is_metadata_file(file.address);
    };
    if (const auto other = std::ranges::find_if(named, is_of_another_format);
        !request_->layout && other != named.end())
      log::warn("One format is read at a time, that of {}, so such files as {} are left out.",
                chosen.files[0].address, other->address);
    return chosen;
  }

  // A layout that is given holds for them whatever they are called.
  DatasetFiles of_named_files(Files files, const std::string& name) {
    const std::optional<Layout> layout = request_->layout;
    Files data = usable(files);
    if (data.empty() && layout && layout != Layout::Images && !is_archive(files.front().address))
      data = files;
    if (data.empty()) refuse(files, name);
    return finish(std::move(data));
  }

  DatasetFiles of_folder() {
    if (Files pusa = pusa_files(); !pusa.empty())
      return {.root = root_, .layout = Layout::Pusa, .files = std::move(pusa)};
    if (is_record_layout(request_->layout)) return finish(records());
    if (std::optional<Files> saved = saved_by_datasets()) return finish(*std::move(saved));
    // A subfolder takes the place of the default config.
    if (request_->subfolder.empty() || !request_->config.empty()) {
      const std::optional<FileInfo> card = storage_->find(as_folder(root_) + "README.md");
      if (const auto config = choose_config(card ? storage_->read(*card, kLargestDescription) : "",
                                            request_->name, request_->config)) {
        if (request_->subfolder.empty()) folder_ = as_folder(root_, config->folder);
        if (!config->patterns.empty()) return finish(by_config(*config));
      }
    }
    return finish(by_names(usable(listing(folder_))));
  }

 private:
  bool takes_all() const { return splits_.size() == 1 && splits_[0] == "all"; }

  // MaxDiffusion's files for Wan ask for TFRecords, which these stand in for.
  Files pusa_files() const {
    const bool may_be = (!request_->layout || is_record_layout(request_->layout)) &&
                        request_->config.empty() && (takes_all() || request_->split == "train");
    return may_be ? find_pusa_files(*storage_, folder_) : Files();
  }

  // Those that may hold samples for this model.
  Files usable(const Files& files) const {
    Files data = data_files(files, request_->layout);
    const auto video = std::ranges::find_if(data, has_video_extension, &FileInfo::address);
    if (video == data.end() || request_->takes_videos()) return data;
    const auto is_of_video = [](const FileInfo& file) { return has_video_extension(file.address); };
    if (std::ranges::all_of(
            data, [&](const FileInfo& file) { return is_of_video(file) || is_metadata_file(file.address); }))
      refuse_videos(root_.empty() ? std::string(folder_of(video->address)) : root_, *video);
    std::erase_if(data, is_of_video);
    return data;
  }

  const Files& listing(const std::string& folder) {
    if (listed_folder_ != folder) listing_ = storage_->list(folder, request_->excluded);
    listed_folder_ = folder;
    return listing_;
  }

  // Without the excluded folders, unless the pattern spells one out.
  Files glob(const std::string& pattern) const {
    Files files = storage_->glob(pattern);
    const std::size_t wildcard =
        pattern.find_first_of("*?[{", pattern.starts_with(folder_) ? folder_.size() : 0);
    const std::string start(folder_of(std::string_view(pattern).substr(0, wildcard)));
    const std::string real_start = real_folder(start);
    for (const std::string& folder : request_->excluded) {
      const std::string real = real_folder(folder);
      if (folder.empty() || real_start.empty() || real == real_start || !real.starts_with(real_start))
        continue;
      const std::string prefix = start + real.substr(real_start.size());
      std::erase_if(files, [&](const FileInfo& file) { return file.address.starts_with(prefix); });
    }
    sort_naturally(files);
    return files;
  }

  // Joins the files of the wanted splits. `splits` maps names to whatever `files_of` takes.
  Files of_splits(auto& splits, const auto& files_of) const {
    const auto present = splits | std::views::keys | std::ranges::to<std::vector<std::string>>();
    Files files;
    for (const std::string& name : takes_all() ? present : splits_) {
      const auto split = splits.find(name);
      if (split == splits.end()) {
        fail<InputError>(R"({} has no split "{}", only {:.300}. Choose among those, or take "all".)",
                         request_->name, name, std::format("{:n}", present));
      }
      files.append_range(files_of(split->second) | std::views::as_rvalue);
    }
    return files;
  }

  Files by_names(Files data) {
    if (data.empty()) refuse(listing(folder_), folder_);
    sort_naturally(data);
    if (takes_all()) return data;
    Index unassigned = std::ssize(data);
    auto splits = splits_by_name(std::move(data), folder_);
    for (const Files& files : std::views::values(splits)) unassigned -= std::ssize(files);
    if (unassigned > 1)  // one may be a metadata file
      log::warn(
          "{} files in {} are in none of the splits that other names suggest. train_split=all takes them "
          "too.",
          unassigned, folder_);
    return of_splits(splits, [](Files& files) { return std::exchange(files, {}); });
  }

  Files by_config(const CardConfig& config) const {
    return of_splits(config.patterns, [&](const std::vector<std::string>& patterns) {
      Files files;
      for (const std::string& pattern : patterns)
        files.append_range(glob(folder_ + pattern.substr(pattern.starts_with("./") ? 2 : 0)));
      Files data = usable(files);
      if (data.empty())
        refuse(files, std::format("{:.300} in {}, where its README.md points",
                                  std::format("{:n:s}", patterns), folder_));
      return data;
    });
  }

  // MaxDiffusion takes every file in the folder itself.
  Files records() {
    Files data = data_files(listing(folder_), request_->layout);
    const auto is_deeper = [&](const FileInfo& file) { return folder_of(file.address) != folder_; };
    if (std::ranges::all_of(data, is_deeper)) return by_names(std::move(data));
    std::erase_if(data, is_deeper);
    sort_naturally(data);
    return data;
  }

  std::optional<Files> saved_by_datasets() {
    if (request_->layout.value_or(Layout::Arrow) != Layout::Arrow || !request_->config.empty())
      return std::nullopt;
    const SavedDataset saved(*storage_, folder_);
    const auto folders = saved.splits();
    if (!folders) return std::nullopt;
    Files files =
        of_splits(*folders, [&](const std::string& folder) { return saved.files(folder, listing(folder)); });
    if (files.empty()) refuse(files, folder_);
    return files;
  }

  DatasetFiles finish(Files data) {
    const std::optional<Layout> layout = request_->layout ? request_->layout : commonest_layout(data);
    if (!layout) refuse(data, folder_);
    const bool has_tables =
        std::ranges::any_of(data, [](const FileInfo& file) { return !is_metadata_file(file.address); });
    std::unordered_set<std::string> seen;
    std::erase_if(data, [&](const FileInfo& file) {
      if (!request_->layout &&
          (layout_of_file(file.address) != layout || (has_tables && is_metadata_file(file.address))))
        return true;
      return !seen.insert(file.address).second;
    });
    const std::string common = common_folder(data);
    if (layout == Layout::Images) {
      const bool is_inside = !folder_.empty() && common.starts_with(folder_);
      const Files& nearby = listing(is_inside ? folder_ : common);
      data = with_captions(std::move(data), nearby);
      if (const Files left_out = unsupported_pictures(nearby); !left_out.empty())
        warn_of_unsupported_pictures(left_out.size(), left_out[0].address);
    }
    std::string root = root_.empty() ? common : root_;
    if (root.size() > 1 && root.ends_with('/')) root.pop_back();
    return {.root = root.empty() ? "." : root, .layout = *layout, .files = std::move(data)};
  }

  // Says why these files give no samples.
  [[noreturn]] void refuse(const Files& files, const std::string& place) const {
    if (const auto archive = std::ranges::find_if(files, is_archive, &FileInfo::address);
        archive != files.end()) {
      fail<InputError>(
          "{} is an archive that cannot be streamed. Download and unpack it, and give the folder.",
          archive->address);
    }
    for (const FileInfo& file : files) {
      if (!file.address.ends_with(".py")) continue;
      fail<InputError>(
          "{} has a loading script, {}, and no data files. Code in a dataset is never run. Use a copy that "
          "is stored as Parquet; the Hub keeps one of many datasets, as OWNER/NAME@refs/convert/parquet.",
          request_->name, name_of(file.address));
    }
    if (files.empty()) fail<InputError>("There are no files in {}.", place);
    fail<InputError>(
        "There are no {} in {}, only such files as {}.",
        request_->layout ? "files of the expected format" : "images, videos, tables, tar shards or records",
        place, name_of(files.front().address));
  }

  const Storage* storage_;
  const DatasetRequest* request_;
  std::vector<std::string> splits_;
  std::string root_;
  std::string folder_;  // that names and patterns start from
  std::optional<std::string> listed_folder_;
  Files listing_;
};

DatasetFiles find_in(const Storage& storage, const DatasetRequest& request, const std::string& root) {
  Finder finder(storage, request, root);
  return request.patterns.empty() ? finder.of_folder() : finder.by_patterns(request.patterns);
}

bool is_hub_name(const std::string& name) {
  const std::string repository = name.substr(0, name.find('@'));
  return repository.contains('/') && is_repository_name(repository);
}

// A mistyped folder looks like the name of a dataset.
DatasetFiles find_on_hub(const Storage& storage, const DatasetRequest& request) {
  const auto explained = [&](const Error& problem) {
    return std::format("{} is not a folder here, so it was looked for on the Hub. {}", request.name,
                       problem.what());
  };
  try {
    return find_in(storage, request, "hf://datasets/" + request.name);
  } catch (const AccessError& problem) {
    throw AccessError(explained(problem));
  } catch (const InputError& problem) {
    throw InputError(explained(problem));
  }
}

}  // namespace
}  // namespace datasets

void refuse_videos(const std::string& place, const FileInfo& example) {
  fail<InputError>("{} has videos, such as {}, but no images. {}", place, datasets::name_of(example.address),
                   kTakesNoVideos);
}

DatasetFiles find_dataset_files(const Storage& storage, const DatasetRequest& request) {
  using namespace datasets;
  const std::string& name = request.name;
  std::ignore = split_names(request.split);  // refuses a slice before any server is asked
  if (name.empty() && request.patterns.empty())
    fail<InputError>("No dataset is named. Give a folder, a file, or OWNER/NAME on the Hub.");
  std::error_code absent;
  if (name.empty() || std::filesystem::is_directory(name, absent)) return find_in(storage, request, name);

  if (request.patterns.empty()) {
    if (const std::optional<FileInfo> file = storage.find(name))
      return Finder(storage, request, std::string(folder_of(name))).of_named_files({*file}, name);
    if (name.find_first_of("*?{") != std::string::npos)
      return Finder(storage, request, "").by_patterns({name});
  }
  if (is_remote(name)) return find_in(storage, request, name);
  if (is_hub_name(name)) return find_on_hub(storage, request);
  fail<InputError>("There is no folder or file {}. A dataset on the Hub is named OWNER/NAME.", name);
}

}  // namespace brume
