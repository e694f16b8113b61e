#include "config/schema.h"

#include <algorithm>
#include <format>

#include "config/maxdiffusion_keys.h"
#include "config/spelling.h"
#include "config/values.h"

namespace brume {
namespace {

template <class Type>
std::vector<std::string> choices_of() {
  if constexpr (requires { Codec<Type>::names(); }) return Codec<Type>::names();
  return {};
}

template <class Type>
constexpr bool kIsList = false;
template <class Item>
constexpr bool kIsList<std::vector<Item>> = true;

// `Member` picks the option from an Options.
template <class Type, class Member>
Declaration declare(std::string_view section, std::string_view key, Member, Declaration::Role role,
                    Range range, std::string_view help) {
  return {.section = section,
          .key = key,
          .role = role,
          .range = range,
          .help = help,
          .is_list = kIsList<Type>,
          .choices = choices_of<Type>(),
          .read = [](Options& options, const Setting& setting,
                     const Range& allowed) { Member{}(options) = Codec<Type>::read(setting, allowed); },
          .reset =
              [](Options& options) {
                const Options defaults;
                Member{}(options) = Member{}(defaults);
              },
          .write = [](const Options& options) { return Codec<Type>::write(Member{}(options)); },
          .describe = Codec<Type>::describe};
}

std::vector<Declaration> declare_all() {
  std::vector<Declaration> table;
  std::string_view section;
#define SECTION(title) section = title;
#define OPTION(Type, key, initial, role, range, help)                                             \
  table.push_back(declare<decltype(Options{}.key)>(                                               \
      section, #key, [](auto& options) -> auto& { return options.key; }, Declaration::Role::role, \
      Range::range, help));
#define GROUP(group)
#define FIELD(group, Type, key, ...) OPTION(Type, group.key, __VA_ARGS__)
#define END_GROUP(group)
#include "config/options.def"
  return table;
}

}  // namespace

std::string_view Declaration::group() const { return key.contains('.') ? key.substr(0, key.find('.')) : ""; }

const std::vector<Declaration>& declarations() {
  static const std::vector<Declaration> table = declare_all();
  return table;
}

const Declaration& declaration_of(const Setting& setting) {
  const std::string_view key = setting.key;
  std::vector<std::string> keys{"base"};
  for (const Declaration& declaration : declarations()) {
    if (declaration.key == key) return declaration;
    keys.emplace_back(declaration.key);
    if (!declaration.group().empty()) keys.emplace_back(declaration.group());
  }
  keys.append_range(maxdiffusion::keys());
  if (key == "base") refuse(setting, "base belongs in a file, and names one preset, like 'base: sd15'.");
  // What follows is a value, which may be a token.
  if (const auto end = key.find_first_of(":="); end != std::string_view::npos)
    refuse(setting,
           std::format("write '{:.80}: value', with a colon and a space after the key.", key.substr(0, end)));
  refuse(setting,
         std::format("there is no option '{:.80}'. The nearest is {}. `brume config sd15` lists them all.",
                     key, nearest_name(key, keys)));
}

bool is_group(std::string_view key) {
  return !key.empty() && std::ranges::contains(declarations(), key, &Declaration::group);
}

bool is_under(std::string_view key, std::string_view name) {
  return key == name || key.substr(0, key.find('.')) == name;
}

void reset_to_default(Options& options, std::string_view key) {
  for (const Declaration& option : declarations())
    if (is_under(option.key, key)) option.reset(options);
}

}  // namespace brume
