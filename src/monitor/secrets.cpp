#include "monitor/secrets.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/web_address.h"

namespace brume {
namespace {

constexpr std::string_view kRemoved = "REMOVED";

// `replace` gets the text from each `mark` up to the first character that `ends` it.
std::string edited(std::string_view text, std::string_view mark, bool (*ends)(unsigned char),
                   const std::function<std::string(std::string)>& replace) {
  std::string result;
  for (std::size_t at = text.find(mark); at != std::string_view::npos; at = text.find(mark)) {
    const std::size_t end = std::ranges::find_if(text.substr(at + mark.size()), ends) - text.begin();
    result.append(text.substr(0, at)).append(replace(std::string(text.substr(at, end - at))));
    text.remove_prefix(end);
  }
  return result.append(text);
}

}  // namespace

std::string without_secrets(std::string text) {
  constexpr std::size_t kShortestSecret = 8;
  constexpr std::size_t kShortestToken = 24;  // which no key of ours that starts with hf_ is
  for (const auto& [name, value] : environment_variables()) {
    const auto is_in_name = [lower = lower_case(name)](const char* word) { return lower.contains(word); };
    if (value.size() >= kShortestSecret &&
        std::ranges::any_of(std::array{"token", "secret", "password", "_key"}, is_in_name))
      text = edited(
          text, value, [](unsigned char) { return true; },
          [](const std::string&) { return std::string(kRemoved); });
  }
  const auto ends_token = [](unsigned char c) {
    return std::isalnum(c) == 0 && c != '_' && c != '-' && c != '.';
  };
  for (const auto* start : {"hf_", "api_org_", "ya29."})
    text = edited(text, start, ends_token, [](const std::string& word) {
      return word.size() < kShortestToken ? word : std::string(kRemoved);
    });
  return edited(
      text, "://", [](unsigned char c) { return c <= ' ' || c == '"' || c == '<' || c == '\\'; },
      without_credentials);
}

}  // namespace brume
