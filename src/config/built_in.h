#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// The files of configs/, which are compiled into the program.
namespace brume {

// Those below the folder `prefix`, by their paths from it: "models/tiny-pixels" gives "unet/config.json" and
// so on. Empty if there is no such folder.
[[nodiscard]] std::map<std::string, std::string> built_in_files(std::string_view prefix);

[[nodiscard]] std::vector<std::string> preset_names();

}  // namespace brume
