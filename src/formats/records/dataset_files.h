#pragma once

#include <cstdint>
#include <functional>

#include "storage/storage.h"

// Which files make up a dataset, by the conventions of Hugging Face's `datasets`.
namespace brume {

enum class Layout : std::uint8_t {
  Images,  // loose pictures and videos, with captions beside them or in metadata files
  Parquet,
  Arrow,
  Json,
  Csv,
  Text,
  WebDataset,
  TfRecord,
  ArrayRecord,
  Pusa,  // encodings in PyTorch's files, and a table of their names
};

struct DatasetRequest {
  std::string name;                   // a folder, one file, OWNER/NAME[@REVISION] on the Hub, or nothing
  std::vector<std::string> patterns;  // in place of the dataset's configs and splits
  std::string config;                 // empty: the default one
  std::string split = "train";        // or several joined with +, or "all"
  std::string subfolder;
  std::optional<Layout> layout;                               // otherwise the files' names tell
  std::vector<std::string> excluded;                          // folders
  std::function<bool()> takes_videos = [] { return false; };  // asked only if there are some
};

struct DatasetFiles {
  std::string root;  // the folder that paths in records may be relative to, besides their own file's
  Layout layout = Layout::Images;
  std::vector<FileInfo> files;  // in order, and at least one. For Images, caption and metadata files too.
};

// An InputError says why there are none, and which splits or configs there are instead.
[[nodiscard]] DatasetFiles find_dataset_files(const Storage& storage, const DatasetRequest& request);

// Says that `place` has only videos, which the model does not take.
[[noreturn]] void refuse_videos(const std::string& place, const FileInfo& example);

// Of a file's name. Nothing for one that holds no samples, such as a README.
[[nodiscard]] std::optional<Layout> layout_of_file(std::string_view address);
// Of a builder's name, such as "parquet" or "webdataset".
[[nodiscard]] std::optional<Layout> layout_named(std::string_view name);

// metadata.csv, metadata.jsonl or metadata.parquet, in any letter case.
[[nodiscard]] bool is_metadata_file(std::string_view address);

}  // namespace brume
