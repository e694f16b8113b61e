#pragma once

#include "data/cache.h"
#include "data/clip_lengths.h"
#include "data/dataset.h"
#include "data/loose_pictures.h"

namespace brume {

struct CheckedFolder {
  std::shared_ptr<const Dataset> dataset;
  std::vector<std::string> skipped;    // what is wrong with each bad sample
  std::vector<std::string> shortened;  // paragraphs on the videos that do not train whole
  Index refused = 0;                   // samples that are missing from it, under PostponedRefusals
};

// Decodes every image that `cache` has not seen in this version, and with `lengths` the part of every video
// that is used. Unless skip_bad_samples is on, an InputError names all that are missing, damaged, too short
// or without a caption.
[[nodiscard]] CheckedFolder open_folder_dataset(const Storage& storage, const DatasetFiles& folder,
                                                const Cache& cache, const Options& options,
                                                const std::optional<ClipLengths>& lengths,
                                                const std::optional<std::string>& fixed_caption = {});

}  // namespace brume
