#pragma once

#include "formats/records/dataset_files.h"
#include "formats/records/record.h"

// The layout of the PusaV1 dataset, which DiffSynth-Studio writes: metadata.csv names videos in its first
// column, and train/NAME.tensors.pth holds the encodings of each.
namespace brume {

// The table and then the files of tensors, or none if `folder` has another layout.
[[nodiscard]] std::vector<FileInfo> find_pusa_files(const Storage& storage, const std::string& folder);

class PusaFolder {
 public:
  PusaFolder(Storage storage, const std::vector<FileInfo>& files, const Columns& columns);

  [[nodiscard]] Index size() const { return std::ssize(rows_); }

  // An example with float32 `latents` [channels, frames, height, width], `encoder_hidden_states` [tokens,
  // width] and any `caption`, or else a problem. For many threads.
  [[nodiscard]] Record at(Index index) const;

 private:
  struct Row {
    Record listed;
    FileInfo tensors;  // unless it has a problem
  };

  Storage storage_;
  std::vector<Row> rows_;
};

}  // namespace brume
