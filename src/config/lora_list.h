#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace brume {

struct LoraChoice {
  std::string file;
  double strength = 1;
};

// "PATH[:SCALE],...". An InputError refuses a scale that is not a number.
[[nodiscard]] std::vector<LoraChoice> parse_lora_list(std::string_view text);
[[nodiscard]] std::string write_lora_list(const std::vector<LoraChoice>& choices);

}  // namespace brume
