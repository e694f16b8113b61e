#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace brume {

inline constexpr std::string_view kCompleteFlag = "--complete";  // with which the shell's script calls back

struct Command {
  std::vector<std::string> flags;
  bool takes_config = false;
  bool takes_overrides = false;
};
using Commands = std::map<std::string, Command>;

[[nodiscard]] std::string completion_script();

// What the last word of a command line may become. None leaves it to the shell, which offers files.
[[nodiscard]] std::vector<std::string> completions(const Commands& commands, std::string_view line);

}  // namespace brume
