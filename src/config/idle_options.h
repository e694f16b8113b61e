#pragma once

#include "config/options.h"

namespace brume {

// Warns of each key that was typed on the command line, but has no effect without some other setting.
void warn_of_idle_options(const Options& options, const std::function<bool(std::string_view)>& is_typed);

}  // namespace brume
