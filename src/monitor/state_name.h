#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "monitor/history.h"

namespace brume {

[[nodiscard]] inline std::string_view name_of(History::State state) {
  constexpr std::array kNames{"running", "finished", "stopped", "failed", "dead"};
  return kNames.at(std::to_underlying(state));
}

}  // namespace brume
