#pragma once

#include <string>
#include <vector>

#include "base/shape.h"

namespace brume {

// What an axis means ("batch", "tokens", "embed", "heads", "mlp"), for the rules that map axes to devices. An
// empty name says nothing.
struct AxisName {
  // NOLINTNEXTLINE(*-explicit-*): lets a list of names be written as plain strings
  AxisName(const char* meaning, Index unit_count = 0) : name(meaning), units(unit_count) {}

  std::string name;
  Index units;  // how many parts it has that must stay whole, such as heads; 0 if it can be cut anywhere
};

using AxisNames = std::vector<AxisName>;  // one for each axis, or none

}  // namespace brume
