#pragma once

#include <span>

#include "formats/records/record.h"

// What all formats of tables share: which columns are meant, and what makes a row a record.
namespace brume::tables {

using Names = std::span<const std::string>;

// Places among a table's columns.
struct ChosenColumns {
  std::optional<int> image;
  std::optional<int> caption;
  std::optional<int> mask;
  std::optional<int> video;

  [[nodiscard]] bool has_media() const { return image || video; }

  // A row's video, or else its image.
  [[nodiscard]] Media media(const std::function<Media(int)>& read) const;
};

// Names may differ in letter case, and in the spaces, dashes and underscores between words.
[[nodiscard]] ChosenColumns find_columns(const FileInfo& file, Names present, const Columns& wanted);
// Likewise, with a ColumnError for one that cannot be done without.
[[nodiscard]] ChosenColumns require_columns(const FileInfo& file, Names present, const Columns& wanted);
[[nodiscard]] bool needs_mask(const Columns& wanted);
[[nodiscard]] bool needs_video(const Columns& wanted);

[[nodiscard]] std::string row_name(const FileInfo& file, Index number);

// The record as it is, or its problem if it has no image or a caption that is not text.
[[nodiscard]] Record checked(Record record, const ChosenColumns& chosen = {});

// Of the parts that tile a file, the one that reports what is wrong with all of it.
[[nodiscard]] bool is_first(const FilePart& part);

// Gives one problem for a file of which nothing can be read.
[[nodiscard]] std::unique_ptr<RecordReader> unreadable(const FilePart& part, std::string problem);
// Why a file that begins with `start` cannot be read. `format` has its article: "a Parquet file".
[[nodiscard]] std::string not_of_format(std::string_view start, std::string_view format);
[[nodiscard]] bool is_git_lfs_pointer(std::string_view start);

}  // namespace brume::tables
