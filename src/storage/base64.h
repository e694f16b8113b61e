#pragma once

#include <string>
#include <string_view>

namespace brume {

[[nodiscard]] std::string base64_of(std::string_view bytes);  // padded, on one line

}  // namespace brume
