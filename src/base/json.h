#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/files.h"

namespace brume {

// Declared only: sources that look inside one include <nlohmann/json.hpp>.
using Json = nlohmann::json;

// An InputError names `where` if the text is not JSON or is nested more than 64 deep.
// Python's Infinity is read as the largest float32, and its NaN as null.
[[nodiscard]] Json parse_json(std::string_view text, std::string_view where);

[[nodiscard]] Json read_json(const Path& file);  // of at most 256 MiB
void write_json(const Path& file, const Json& value);

}  // namespace brume
