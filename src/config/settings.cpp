#include "config/settings.h"

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include <functional>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "base/problems.h"
#include "config/maxdiffusion.h"
#include "config/maxdiffusion_keys.h"
#include "config/schema.h"

namespace brume {
namespace {

using Locate = std::function<std::string(const YAML::Mark&)>;

// YAML::Load ignores whatever follows the first document, and YAML::LoadAll never ends on some bad input.
bool has_second_document(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YAML::Emitter discarded;
  YAML::EmitFromEvents handler(discarded);
  return parser.HandleNextDocument(handler) && parser.HandleNextDocument(handler);
}

YAML::Node parse(const std::string& text, const Locate& locate) {
  try {
    const YAML::Node root = YAML::Load(text);
    if (root.size() > 0 && has_second_document(text))
      fail<InputError>(
          "{}: more text follows the end of the YAML document. Remove it, or the '---' before it.",
          locate(YAML::Mark::null_mark()));
    return root;
  } catch (const YAML::DeepRecursion& problem) {
    fail<InputError>("{}: the YAML is nested too deep.", locate(problem.mark));
  } catch (const YAML::Exception& problem) {
    fail<InputError>(
        "{}: this is not valid YAML ({}). Indent with spaces, and put text that has a colon, bracket or "
        "backslash in single quotes.",
        locate(problem.mark), problem.msg);
  }
}

bool takes_map(std::string_view key) { return is_group(key) || key == maxdiffusion::kLoraConfig; }

// An InputError refuses a key that nothing knows, before any message can repeat it.
std::string_view known_key(const Setting& setting) {
  return takes_map(setting.key) || maxdiffusion::has_key(setting.key) ? std::string_view(setting.key)
                                                                      : declaration_of(setting).key;
}

void add_setting(Setting setting, const YAML::Node& node, const Locate& locate,
                 std::vector<Setting>& settings) {
  if (node.IsScalar()) setting.value = node.Scalar();
  // Some keys that have no effect hold maps or nested lists.
  const bool is_read = !maxdiffusion::is_hint(setting.key) && !maxdiffusion::is_dead(setting.key);
  if (node.IsSequence() && is_read) {
    auto& items = setting.value.emplace<std::vector<std::string>>();
    for (const YAML::Node& item : node) {
      if (!item.IsScalar())
        refuse(setting, std::format("item {} of {:.80} is not text. Put it in quotes.", items.size() + 1,
                                    setting.key));
      items.push_back(item.Scalar());
    }
  }
  settings.push_back(setting);
  if (!node.IsMap() || !is_read) return;
  if (!takes_map(setting.key)) {
    refuse(setting,
           std::format("{} takes no keys of its own. Check the indentation, or put the value in quotes.",
                       known_key(setting)));
  }
  for (const auto& entry : node) {
    add_setting({.key = setting.key + '.' + entry.first.Scalar(), .where = locate(entry.first.Mark())},
                entry.second, locate, settings);
  }
}

void add_override(const std::string& argument, std::vector<Setting>& settings) {
  const std::string where = "On the command line";
  const std::size_t equals = argument.find('=');
  // The argument is not repeated: it may be a token that a space cut off from its key.
  if (equals == std::string::npos) {
    fail<InputError>(
        "{}: the argument after {:.80} is not key=value. Put no spaces around '=', and quote a value that "
        "has spaces: prompt=\"a red circle\".",
        where, settings.empty() ? "the configuration" : settings.back().key);
  }
  const std::string text = argument.substr(equals + 1);
  const Setting setting{argument.substr(0, equals), text, where};
  // Only maps and lists are parsed, so that any other value stays as it was typed.
  const bool takes_list =
      !takes_map(setting.key) && (maxdiffusion::has_key(setting.key) ? maxdiffusion::takes_list(setting.key)
                                                                     : declaration_of(setting).is_list);
  const bool structured =
      takes_list ? text.starts_with('[') : takes_map(setting.key) && text.starts_with('{');
  if (structured) {
    const auto locate = [&](const YAML::Mark&) { return std::format("{}, in {}", where, setting.key); };
    add_setting({.key = setting.key, .where = where}, parse(text, locate), locate, settings);
  } else {
    settings.push_back(setting);
  }
}

}  // namespace

void refuse(const Setting& setting, std::string_view problem) {
  fail<InputError>("{}: {}", setting.where, problem);
}

std::vector<Setting> settings_in_yaml(const std::string& text, const std::string& file, Problems& problems) {
  const auto locate = [&](const YAML::Mark& mark) {
    return mark.is_null() ? file : std::format("{}, line {}", file, mark.line + 1);
  };
  const YAML::Node root = parse(text, locate);
  if (!root.IsMap() && !root.IsNull())
    fail<InputError>("{} is not a list of options. Write one to a line, like 'learning_rate: 1e-5'.", file);
  std::vector<Setting> settings;
  for (const auto& entry : root)
    problems.attempt(kOptionsArea, [&] {
      add_setting({.key = entry.first.Scalar(), .where = locate(entry.first.Mark())}, entry.second, locate,
                  settings);
    });
  if (maxdiffusion::wrote(settings)) return settings;  // some of its own files repeat keys
  for (std::set<std::string_view> seen; const Setting& setting : settings) {
    if (!seen.insert(setting.key).second && setting.key != "base")
      problems.attempt(kOptionsArea, [&] {
        log::warn("{}: {} is set again, and this value wins.", setting.where, known_key(setting));
      });
  }
  return settings;
}

std::vector<Setting> settings_in_overrides(const std::vector<std::string>& overrides, Problems& problems) {
  std::vector<Setting> settings;
  for (const std::string& argument : overrides)
    problems.attempt(kOptionsArea, [&] { add_override(argument, settings); });
  return settings;
}

}  // namespace brume
