#pragma once

#include <map>

#include "formats/records/record.h"

// What the members of a WebDataset sample mean. They are known by their suffixes: all that follows the first
// dot of the file's name, in lower case.
namespace brume::webdataset {

using Members = std::map<std::string, std::string>;

[[nodiscard]] bool is_video_member(const std::string& suffix, const Columns& columns);

// The most bytes that such a member may have, or nothing if it is of no use.
[[nodiscard]] std::optional<Index> size_limit(const std::string& suffix, const Columns& columns);

// Its image or video, mask and captions, or its problem.
[[nodiscard]] Record record_of(Members members, const Columns& columns);

}  // namespace brume::webdataset
