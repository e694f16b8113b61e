#pragma once

#include <string>

namespace brume {

// With REMOVED in place of its password and its query, which may be a signature. Other text stays as it is.
[[nodiscard]] std::string without_credentials(std::string address);

}  // namespace brume
