#pragma once

#include "config/options.h"

namespace brume {

// Whether the user chose the pictures' size, which then outranks that of a file or a record.
[[nodiscard]] inline bool gives_size(const Options& options) {
  return options.given("height") || options.given("width") || options.given("resolution");
}

}  // namespace brume
