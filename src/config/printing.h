#pragma once

#include <string>

namespace brume {

// The Markdown tables of docs/options.md.
[[nodiscard]] std::string options_reference();

}  // namespace brume
