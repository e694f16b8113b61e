#pragma once

#include <map>

#include "base/file_checksum.h"

// A checkpoint is a Provenance, the files state*.safetensors, and a list of all these with their checksums.
namespace brume {

inline constexpr auto kChecksumsFile = "checksums.json";

using Checksums = std::map<std::string, FileChecksum>;  // by the files' names

[[nodiscard]] std::string to_text(const Checksums& checksums);
// Nothing if the text is damaged. An InputError refuses a later version.
[[nodiscard]] std::optional<Checksums> parse_checksums(std::string_view text);

// The name of a host's file with that number.
[[nodiscard]] std::string state_file(Index host, Index number);
[[nodiscard]] bool is_state_file(std::string_view name);

// A tensor in such a file: a whole buffer, or the part of one that starts at `origin`.
struct PartName {
  std::string buffer;
  Shape origin;  // empty for zeros

  [[nodiscard]] std::string text() const;  // "unet/conv_in.weight@160,0,0,0"
  [[nodiscard]] static PartName parse(const std::string& text);
};

}  // namespace brume
