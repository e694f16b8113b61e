#pragma once

#include "config/options.h"
#include "formats/records/dataset_files.h"

// Which files the options mean by their data.
namespace brume {

[[nodiscard]] std::string save_location(const Options& options);  // of the cache, and of datasets' copies
// Folders that may lie below the data, but hold something else.
[[nodiscard]] std::vector<std::string> other_folders(const Options& options);

[[nodiscard]] DatasetRequest request_of(const Options& options);
// Like find_dataset_files(), except that a plain folder of pictures is taken whole.
[[nodiscard]] DatasetFiles find_files(const Storage& storage, const DatasetRequest& request,
                                      const Options& options);
// All but the files below `excluded`, and those of earlier runs.
[[nodiscard]] DatasetFiles whole_folder(const Storage& storage, const std::string& folder,
                                        const std::vector<std::string>& excluded);

[[nodiscard]] Index bytes_of(const DatasetFiles& files);

}  // namespace brume
