#include "formats/single_file/rules.h"

#include <algorithm>
#include <optional>

namespace brume::single_file {
namespace {

using Wildcards = std::vector<std::string_view>;

std::optional<Wildcards> match(std::string_view pattern, std::string_view name) {
  Wildcards found;
  for (const char letter : pattern) {
    std::size_t length = name.starts_with(letter) ? 1 : 0;
    if (letter == '#') length = std::min(name.find_first_not_of("0123456789"), name.size());
    if (letter == '*') length = name == "weight" || name == "bias" ? name.size() : 0;
    if (length == 0) return std::nullopt;
    if (letter == '#' || letter == '*') found.push_back(name.substr(0, length));
    name.remove_prefix(length);
  }
  return name.empty() ? std::optional(found) : std::nullopt;
}

std::string filled(std::string_view pattern, const Wildcards& wildcards) {
  std::string name;
  for (auto next = wildcards.begin(); const char letter : pattern)
    name += letter == '#' || letter == '*' ? *next++ : std::string_view(&letter, 1);
  return name;
}

// Adds the recipe of the first rule that has the name, if there is one.
bool apply(const Rules& rules, const Given& given, const std::string& name, Translation& translation) {
  for (const Rule& rule : rules) {
    const auto patterns =
        given.side == &Place::single ? std::span(&rule.single, 1) : std::span(rule.diffusers);
    for (const std::string& pattern : patterns) {
      const std::optional<Wildcards> wildcards = match(pattern, name);
      if (!wildcards) continue;
      Recipe recipe{.transform = rule.transform};
      for (const std::string& piece : rule.diffusers) recipe.pieces.push_back(filled(piece, *wildcards));
      translation.recipes[filled(rule.single, *wildcards)] = std::move(recipe);
      return true;
    }
  }
  return false;
}

}  // namespace

bool Given::has(const Place& at) const {
  const auto next = tensors.lower_bound(at.*side);
  return next != tensors.end() && next->first.starts_with(at.*side);
}

void add(Rules& all, const Place& at, const Rules& inside) {
  for (Rule rule : inside) {
    for (std::string& piece : rule.diffusers) piece.insert(0, at.diffusers);
    rule.single.insert(0, at.single);
    all.push_back(std::move(rule));
  }
}

Rules unchanged(std::initializer_list<const char*> patterns) {
  Rules rules;
  for (const char* pattern : patterns) rules.push_back({{pattern}, pattern});
  return rules;
}

Translation translate(const Rules& rules, const Given& given) {
  Translation translation;
  for (const auto& [name, type] : given.tensors)
    if (!apply(rules, given, name, translation)) translation.strangers.push_back(name);
  return translation;
}

}  // namespace brume::single_file
