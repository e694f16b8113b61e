#pragma once

#include "config/options.h"
#include "formats/records/dataset_files.h"
#include "formats/records/record.h"

namespace brume {

// An image or video file and what the folder says of it. None of its files has been read.
struct LoosePicture {
  std::string row;      // "metadata.csv, row 3", if a table lists it
  std::string problem;  // which leaves the rest empty
  FileInfo image;
  std::optional<FileInfo> mask;
  std::optional<FileInfo> caption_file;
  std::optional<std::string> caption;  // unless there is such a file
  Index repeats = 1;

  [[nodiscard]] std::string read_caption(const Storage& storage, const Options& options) const;
};

// The first max_train_samples pictures of a folder: the rows of its metadata files, and then the images that
// no such file is in or above. With `fixed_caption`, all of its images, whatever files lie beside them. If
// the model `takes_videos`, they count as images.
[[nodiscard]] std::vector<LoosePicture> find_loose_pictures(
    const Storage& storage, const DatasetFiles& folder, const Options& options, bool takes_videos,
    const std::optional<std::string>& fixed_caption = {});

[[nodiscard]] Columns columns_of(const Options& options, bool takes_videos);

}  // namespace brume
