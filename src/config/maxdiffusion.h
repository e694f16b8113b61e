#pragma once

#include "config/settings.h"

// MaxDiffusion's configurations, in Brume's terms. Most of its keys are options as they stand; this is the
// rest.
namespace brume::maxdiffusion {

inline constexpr std::string_view kLoraConfig = "lora_config";  // which takes a map of lists

// Its keys that are not options.
[[nodiscard]] std::vector<std::string> keys();
[[nodiscard]] bool has_key(std::string_view key);
[[nodiscard]] bool takes_list(std::string_view key);
[[nodiscard]] bool is_idle(std::string_view key);  // whatever its value

[[nodiscard]] bool wrote(const std::vector<Setting>& file);

// Leaves only options, and logs the keys that have no effect.
void translate(UserSettings& settings, Problems& problems);

}  // namespace brume::maxdiffusion
