#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/files.h"
#include "data/dataset.h"

namespace brume {

struct FolderSettings {
  Path path;
  std::string image_column = "image";
  std::string caption_column = "text";
  std::optional<std::string> default_caption;  // for images that have none
  std::optional<std::string> fixed_caption;    // for all images, whatever files lie beside them
  std::optional<Index> max_samples;            // keeps only the first so many
  std::vector<Path> excluded;                  // folders below `path` that are not data
  int workers = 1;                             // threads that check the images
};

// The images below a folder, captioned by .txt files or by metadata.jsonl or metadata.csv. Every image is
// decoded once, and an InputError names those that are missing, damaged or without a caption.
[[nodiscard]] std::unique_ptr<Dataset> open_folder_dataset(const FolderSettings& settings);

}  // namespace brume
