#pragma once

#include "config/options.h"

namespace brume {

// What generate draws: the lines of prompt_file, or else prompt. There is at least one.
[[nodiscard]] std::vector<std::string> prompts_to_draw(const Options& options);

}  // namespace brume
