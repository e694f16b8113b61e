#pragma once

#include <optional>
#include <string_view>

namespace brume {

// The letter that HTML writes as "&NAME;", for Latin-1 and common punctuation.
[[nodiscard]] std::optional<char16_t> html_entity(std::string_view name);

// Whether it is one of the oldest, which are read without their semicolon too.
[[nodiscard]] bool is_bare_html_entity(std::string_view name);

}  // namespace brume
