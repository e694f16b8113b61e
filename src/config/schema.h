#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "config/options.h"
#include "config/range.h"
#include "config/settings.h"

// options.def as a table.
namespace brume {

// Saved files state it under the key config_version.
inline constexpr Index kConfigVersion = 1;

struct Declaration {
  enum class Role : std::uint8_t { Training, Secret, Other };

  std::string_view section;
  std::string_view key;  // dotted for a field of a group
  Role role;
  Range range;
  std::string_view help;
  bool is_list;
  std::vector<std::string> choices;  // empty unless its values have names

  void (*read)(Options& options, const Setting& setting, const Range& range);
  void (*reset)(Options& options);
  std::string (*write)(const Options& options);  // as YAML
  std::string (*describe)(const Range& range);

  [[nodiscard]] std::string_view group() const;  // empty unless it is a field
};

[[nodiscard]] const std::vector<Declaration>& declarations();

// An InputError offers the nearest key if there is none of this name.
[[nodiscard]] const Declaration& declaration_of(const Setting& setting);

[[nodiscard]] bool is_group(std::string_view key);
[[nodiscard]] bool is_under(std::string_view key, std::string_view name);  // it is `name`, or a field of it

void reset_to_default(Options& options, std::string_view key);  // for a group, every field

}  // namespace brume
