#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

// What files and overrides say, before it is checked against the options' types.
namespace brume {

class Problems;

inline constexpr auto kOptionsArea = "options";  // of Problems

struct Setting {
  using Value = std::variant<std::monostate, std::string, std::vector<std::string>>;

  std::string key;    // dotted for a field of a group
  Value value;        // null, text as it was written, or a list
  std::string where;  // "run.yml, line 3"
};

// All that a user gives. Each list outranks those before it.
struct UserSettings {
  std::vector<Setting> defaults;  // of the file, but with no more say than a preset has
  std::vector<Setting> file;
  std::vector<Setting> command_line;
};

// Throws an InputError that says where the setting is.
[[noreturn]] void refuse(const Setting& setting, std::string_view problem);

// In both, a map becomes a null setting of its own key, followed by a setting for each of its entries.
[[nodiscard]] std::vector<Setting> settings_in_yaml(const std::string& text, const std::string& file,
                                                    Problems& problems);
[[nodiscard]] std::vector<Setting> settings_in_overrides(const std::vector<std::string>& overrides,
                                                         Problems& problems);

}  // namespace brume
