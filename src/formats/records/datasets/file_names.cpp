#include "formats/records/datasets/file_names.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <ranges>
#include <unordered_set>

#include "base/ascii.h"
#include "formats/records/datasets/picture_names.h"
#include "formats/text.h"
#include "formats/video.h"

namespace brume {
namespace datasets {
namespace {

using Named = std::pair<std::string_view, Layout>;

constexpr auto kExtensions = std::to_array<Named>({
    {"parquet", Layout::Parquet},
    {"arrow", Layout::Arrow},
    {"arrows", Layout::Arrow},
    {"feather", Layout::Arrow},
    {"json", Layout::Json},
    {"jsonl", Layout::Json},
    {"ndjson", Layout::Json},
    {"csv", Layout::Csv},
    {"tsv", Layout::Csv},
    {"txt", Layout::Text},
    {"tar", Layout::WebDataset},
    {"tgz", Layout::WebDataset},
    {"tfrec", Layout::TfRecord},
    {"tfrecord", Layout::TfRecord},
    {"tfrecords", Layout::TfRecord},
    {"array_record", Layout::ArrayRecord},
    {"arrayrecord", Layout::ArrayRecord},
});

// Which wins a draw, best first. Tools write a table beside each tar shard, and a JSON file beside each
// image.
constexpr std::array kPreferred{Layout::WebDataset, Layout::TfRecord, Layout::ArrayRecord,
                                Layout::Parquet,    Layout::Arrow,    Layout::Images,
                                Layout::Json,       Layout::Csv,      Layout::Text};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

std::optional<Layout> look_up(std::span<const Named> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Named::first);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

std::string_view without_extension(std::string_view address) {
  return address.substr(0, folder_of(address).size() + std::min(name_of(address).rfind('.'), address.size()));
}

// In lower case: "jsonl" of a.jsonl.gz, and "tfrecord" of a.tfrecord-00000-of-00004.
std::string extension_of(std::string_view address) {
  if (!name_of(address).contains('.')) return {};
  std::string extension = lower_case(address.substr(address.rfind('.') + 1));
  if (is_one_of(extension, {"gz", "gzip", "zst", "zstd", "snappy"}))
    return extension_of(without_extension(address));
  if (const std::string start = extension.substr(0, extension.find('-'));
      is_record_layout(look_up(kExtensions, start)))
    return start;
  return extension;
}

// What describes a dataset, or is left by the job that wrote it.
bool is_paperwork(std::string_view address) {
  const std::string name = lower_case(name_of(address));
  return is_one_of(name, {"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json",
                          "state.json", "dummy_data.zip", "requirements.txt", "readme", "readme.txt",
                          "license", "license.txt", "_success"}) ||
         is_one_of(extension_of(address),
                   {"md", "yaml", "yml", "toml", "py", "sh", "log", "crc", "idx", "index", "tmp"});
}

bool is_caption_file(std::string_view address) {
  return is_one_of(extension_of(address), {"txt", "caption"});
}

// Readers of records take every file in a folder, so these may have any name.
void keep_records(Files& files, Layout layout) {
  const bool has_own =
      std::ranges::contains(files, layout, [](const FileInfo& file) { return layout_of_file(file.address); });
  std::erase_if(files, [&](const FileInfo& file) {
    const std::optional<Layout> named = layout_of_file(file.address);
    if (named) return named != layout && (has_own || !is_record_layout(named));
    return is_paperwork(file.address) || is_archive(file.address) || file.address.ends_with("$folder$");
  });
}

}  // namespace

std::string_view name_of(std::string_view address) { return address.substr(address.rfind('/') + 1); }
std::string_view folder_of(std::string_view address) { return address.substr(0, address.rfind('/') + 1); }

std::string as_folder(std::string_view folder, std::string_view below) {
  while (below.starts_with("./")) below.remove_prefix(2);
  return join_address(join_address(folder, below == "." ? "" : below), "");
}

bool is_archive(std::string_view address) {
  return is_one_of(extension_of(address), {"zip", "7z", "rar", "bz2", "xz"}) && !is_paperwork(address);
}

bool is_record_layout(std::optional<Layout> layout) {
  return layout == Layout::TfRecord || layout == Layout::ArrayRecord;
}

Files data_files(Files files, std::optional<Layout> layout) {
  if (is_record_layout(layout)) {
    keep_records(files, *layout);
    return files;
  }
  std::unordered_set<std::string> image_stems;
  for (const FileInfo& file : files)
    if (!layout && layout_of_file(file.address) == Layout::Images)
      image_stems.emplace(without_extension(file.address));
  std::erase_if(files, [&](const FileInfo& file) {
    const std::optional<Layout> named = layout_of_file(file.address);
    if (layout) return named != layout;
    if (named == Layout::Text) return !image_stems.empty();
    if (named == Layout::Json) return image_stems.contains(std::string(without_extension(file.address)));
    return !named && !is_archive(file.address);
  });
  return files;
}

std::optional<Layout> commonest_layout(const Files& files) {
  std::map<std::optional<Layout>, std::pair<Index, Index>> votes;  // metadata files only settle a draw
  for (const FileInfo& file : files) {
    auto& [data, metadata] = votes[layout_of_file(file.address)];
    ++(is_metadata_file(file.address) ? metadata : data);
  }
  const Layout best = *std::ranges::max_element(kPreferred, {}, [&](Layout layout) {
    const auto [data, metadata] = votes[layout];
    return data > 0 ? std::pair(data, Index{0}) : std::pair(Index{0}, metadata);
  });
  return votes[std::nullopt].first > votes[best].first ? std::nullopt : std::optional(best);
}

Files with_captions(Files images, const Files& others) {
  std::unordered_set<std::string_view> beside;
  std::unordered_set<std::string_view> above;
  for (const FileInfo& image : images) {
    std::string_view folder = folder_of(image.address);
    beside.insert(folder);
    while (above.insert(folder).second && !folder.empty())
      folder = folder_of(folder.substr(0, folder.size() - 1));
  }
  Files captions;
  for (const FileInfo& file : others) {
    const std::string_view folder = folder_of(file.address);
    if (is_metadata_file(file.address) ? above.contains(folder)
                                       : is_caption_file(file.address) && beside.contains(folder))
      captions.push_back(file);
  }
  images.append_range(captions | std::views::as_rvalue);
  std::ranges::sort(images, {}, &FileInfo::address);
  return images;
}

Files unsupported_pictures(const Files& files) {
  Files found =
      files | std::views::filter([](const FileInfo& file) { return is_unsupported_picture(file.address); }) |
      std::ranges::to<Files>();
  if (found.empty()) return found;
  std::unordered_set<std::string> readable;
  for (const FileInfo& file : files)
    if (layout_of_file(file.address) == Layout::Images)
      readable.insert(folded(without_extension(file.address)));
  std::erase_if(found, [&](const FileInfo& file) {
    return readable.contains(folded(without_extension(file.address)));
  });
  return found;
}

void sort_naturally(Files& files) {
  std::ranges::sort(files, [](const FileInfo& a, const FileInfo& b) {
    return strverscmp(a.address.c_str(), b.address.c_str()) < 0;
  });
}

}  // namespace datasets

std::optional<Layout> layout_of_file(std::string_view address) {
  using namespace datasets;
  if (const auto layout = look_up(kExtensions, extension_of(address)))
    return is_paperwork(address) ? std::nullopt : layout;
  const Path name = name_of(address);
  return has_image_extension(name) || has_video_extension(name) ? std::optional(Layout::Images)
                                                                : std::nullopt;
}

std::optional<Layout> layout_named(std::string_view name) {
  using namespace datasets;
  constexpr auto kBuilders = std::to_array<Named>({{"imagefolder", Layout::Images},
                                                   {"videofolder", Layout::Images},
                                                   {"text", Layout::Text},
                                                   {"webdataset", Layout::WebDataset}});
  const std::string lower = lower_case(name);
  return look_up(kBuilders, lower).or_else([&] { return look_up(kExtensions, lower); });
}

bool is_metadata_file(std::string_view address) {
  using namespace datasets;
  return is_one_of(lower_case(name_of(address)), {"metadata.csv", "metadata.jsonl", "metadata.parquet"});
}

}  // namespace brume
