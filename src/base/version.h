#pragma once

#include <string>

namespace brume {

[[nodiscard]] std::string brume_version();

}  // namespace brume
