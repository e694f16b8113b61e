#pragma once

#include <array>
#include <ctime>
#include <string>

namespace brume {

// "2027-01-09 04:05:19 UTC", from seconds since 1970. Formatting a std::chrono time is slow to compile.
[[nodiscard]] inline std::string utc_time(std::time_t seconds) {
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T UTC", &parts)};
}

}  // namespace brume
