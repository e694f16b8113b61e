#pragma once

#include <limits>
#include <optional>
#include <string>

namespace brume {

// The values that an option allows, written as in at_least(0).below(1).
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
  bool excludes_high = false;
  bool allows_minus_one = false;
  std::optional<double> unset_by;  // this number means unset, and so does -1
  bool keeps_empty_text = false;   // which otherwise means unset

  [[nodiscard]] Range below(this Range range, double limit);
  [[nodiscard]] Range or_minus_one(this Range range);
  [[nodiscard]] Range or_unset(this Range range, double also = -1);

  [[nodiscard]] bool contains(double value) const;
  [[nodiscard]] bool means_unset(double value) const;
  [[nodiscard]] std::string describe() const;  // "at least 0 and below 1"

  [[nodiscard]] static Range any() { return {}; }
  [[nodiscard]] static Range even_empty() { return {.keeps_empty_text = true}; }
  [[nodiscard]] static Range at_least(double low) { return {.low = low}; }
  [[nodiscard]] static Range above(double low) { return {.low = low, .excludes_low = true}; }
  [[nodiscard]] static Range between(double low, double high) { return {.low = low, .high = high}; }
};

}  // namespace brume
