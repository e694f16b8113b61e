#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace brume {

struct CaptionRow {
  Index number = 0;   // from 1, as an editor or a spreadsheet shows it
  std::string image;  // empty if the row names none
  std::optional<std::string> caption;
};

struct CaptionColumns {
  std::string image;
  std::string caption;
};

// The rows of metadata.jsonl and metadata.csv that are not blank. An InputError names a malformed row or a
// missing column. A row with a list of captions comes once for each.
[[nodiscard]] std::vector<CaptionRow> read_jsonl_captions(const Path& file, const CaptionColumns& columns);
[[nodiscard]] std::vector<CaptionRow> read_csv_captions(const Path& file, const CaptionColumns& columns);

}  // namespace brume
