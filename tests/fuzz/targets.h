#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// A target for each binary parser that is our own.
namespace brume::fuzz {

struct Target {
  std::string_view name;
  std::vector<std::string> (*seeds)();
  // It may refuse the input with an InputError. Whatever else it throws is a fault.
  void (*parse)(std::string_view input);

  [[nodiscard]] bool accepts(std::string_view input) const;
};

[[nodiscard]] std::vector<Target> all_targets();

// What the sources of the targets share.
[[nodiscard]] std::vector<Target> image_targets();
[[nodiscard]] std::vector<Target> video_targets();
[[nodiscard]] std::vector<Target> record_targets();
[[nodiscard]] std::vector<Target> weight_targets();
[[nodiscard]] std::vector<std::string> fixtures(const Path& folder, const std::vector<std::string>& names);
[[nodiscard]] Path file_holding(std::string_view bytes);  // in memory, until the next call
void require(bool condition, std::string_view fault);

}  // namespace brume::fuzz
