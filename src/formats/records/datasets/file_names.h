#pragma once

#include "formats/records/dataset_files.h"

// What the names of a dataset's files tell.
namespace brume::datasets {

using Files = std::vector<FileInfo>;

inline constexpr Index kLargestDescription = Index{64} << 20;  // bytes of a dataset's README or JSON files

[[nodiscard]] std::string_view name_of(std::string_view address);
[[nodiscard]] std::string_view folder_of(std::string_view address);  // with its last slash, or empty

// With one slash at the end, unless it is empty.
[[nodiscard]] std::string as_folder(std::string_view folder, std::string_view below = {});

[[nodiscard]] bool is_archive(std::string_view address);  // which has to be unpacked first
[[nodiscard]] bool is_record_layout(std::optional<Layout> layout);

// Those that may hold samples, of `layout` if there is one. Captions beside images are not among them, and
// metadata files are.
[[nodiscard]] Files data_files(Files files, std::optional<Layout> layout);

// Of data files. Nothing if most are archives.
[[nodiscard]] std::optional<Layout> commonest_layout(const Files& files);

// The images, and the caption and metadata files among `others` that may speak of them, sorted by their
// bytes.
[[nodiscard]] Files with_captions(Files images, const Files& others);

// Those that cannot be decoded, and share their name with none that can.
[[nodiscard]] Files unsupported_pictures(const Files& files);

void sort_naturally(Files& files);  // file_100 after file_99

}  // namespace brume::datasets
