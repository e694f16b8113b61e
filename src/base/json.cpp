#include "base/json.h"

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"

namespace brume {
namespace {

constexpr int kDeepest = 64;  // copying and printing a value recurse

// What Python writes for numbers that JSON lacks, as in the "lambda_min_clipped": -Infinity of schedulers.
constexpr auto kPythonWords = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"Infinity", "3.4028234663852886e38"}, {"NaN", "null"}});

// The position after the string that opens at `start`.
std::size_t end_of_string(std::string_view text, std::size_t start) {
  std::size_t at = start + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

// Replaces Python's words, and refuses deep nesting before any memory is spent on it.
std::string standardised(std::string_view text, std::string_view where) {
  std::string result;
  std::size_t copied = 0;
  Index depth = 0;
  for (std::size_t at = 0; at < text.size(); at = text[at] == '"' ? end_of_string(text, at) : at + 1) {
    if (text[at] == '[' || text[at] == '{') ++depth;
    if (text[at] == ']' || text[at] == '}') --depth;
    if (depth > kDeepest) fail<InputError>("{} is nested more than {} deep.", where, kDeepest);
    for (const auto& [word, replacement] : kPythonWords) {
      if (text[at] != word.front() || at < copied || !text.substr(at).starts_with(word)) continue;
      result.append(text.substr(copied, at - copied)).append(replacement);
      copied = at + word.size();
    }
  }
  result.append(text.substr(copied));
  return result;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view where) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail<InputError>("{} is UTF-16 text. Save it as UTF-8.", where);
  }
  try {
    return Json::parse(standardised(text, where));
  } catch (const Json::exception& problem) {
    const std::string_view message = problem.what();  // "[json.exception.NAME] explanation"
    fail<InputError>("{} is not valid JSON: {:.300}.", where, message.substr(message.find("] ") + 2));
  }
}

Json read_json(const Path& file) { return parse_json(read_file(file, Index{256} << 20), file.string()); }

void write_json(const Path& file, const Json& value) {
  write_file(file, value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace brume
