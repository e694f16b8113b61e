#include "cli/completion.h"

#include <algorithm>
#include <ranges>

#include "config/built_in.h"
#include "config/schema.h"

namespace brume {
namespace {

using Words = std::vector<std::string>;

Words starting_with(std::string_view start, Words words) {
  std::erase_if(words, [&](const std::string& word) { return !word.starts_with(start); });
  return words;
}

// The shell takes what follows '=' for a word of its own.
Words settings(const std::string& word) {
  if (const std::size_t equals = word.find('='); equals != std::string::npos) {
    const auto option = std::ranges::find(declarations(), word.substr(0, equals), &Declaration::key);
    return option == declarations().end() ? Words() : starting_with(word.substr(equals + 1), option->choices);
  }
  Words keys;
  for (const Declaration& option : declarations()) keys.push_back(std::string(option.key) + '=');
  return starting_with(word, keys);
}

}  // namespace

std::string completion_script() { return built_in_files("").at("completion.bash"); }

Words completions(const Commands& commands, std::string_view line) {
  Words words;
  for (const auto word : std::views::split(line, ' '))
    if (!word.empty()) words.emplace_back(std::from_range, word);
  if (line.ends_with(' ')) words.emplace_back();
  if (words.size() == 2) return starting_with(words[1], {std::from_range, std::views::keys(commands)});
  if (words.size() < 2 || !commands.contains(words[1])) return {};
  const Command& command = commands.at(words[1]);
  if (words.back().starts_with('-')) return starting_with(words.back(), command.flags);
  if (command.takes_config && words.size() == 3) return starting_with(words.back(), preset_names());
  return command.takes_overrides ? settings(words.back()) : Words();
}

}  // namespace brume
