#include "config/range.h"

#include <cmath>
#include <format>

namespace brume {

Range Range::below(this Range range, double limit) {
  range.high = limit;
  range.excludes_high = true;
  return range;
}

Range Range::or_minus_one(this Range range) {
  range.allows_minus_one = true;
  return range;
}

Range Range::or_unset(this Range range, double also) {
  range.unset_by = also;
  return range;
}

bool Range::contains(double value) const {
  if (allows_minus_one && value == -1) return true;
  return (excludes_low ? value > low : value >= low) && (excludes_high ? value < high : value <= high);
}

bool Range::means_unset(double value) const { return unset_by && (value == -1 || value == *unset_by); }

std::string Range::describe() const {
  std::string text = std::format("{} {}", excludes_low ? "above" : "at least", low);
  if (std::isfinite(high)) text += std::format(" and {} {}", excludes_high ? "below" : "at most", high);
  return allows_minus_one ? text + ", or -1" : text;
}

}  // namespace brume
