#include "config/printing.h"

#include <format>
#include <ranges>
#include <utility>

#include "base/web_address.h"
#include "config/options.h"
#include "config/schema.h"

namespace brume {
namespace {

constexpr std::size_t kColumns = 100;

std::string comment(std::string_view text, std::string_view indent) {
  std::string lines;
  std::string line = std::format("{}#", indent);
  for (const auto word : std::views::split(text, ' ')) {
    if (line.size() + 1 + word.size() > kColumns)
      lines += std::exchange(line, std::format("{}#", indent)) + '\n';
    line += ' ';
    line += std::string_view(word);
  }
  return lines + line + '\n';
}

}  // namespace

std::string to_yaml(const Options& options, bool with_help) {
  Options shown = options;
  for (auto* address : {&shown.image_url, &shown.controlnet_image, &shown.prompt_file})
    *address = address->transform(without_credentials);
  std::string yaml = std::format("config_version: {}\n", kConfigVersion);
  std::string_view section;
  std::string_view group;
  for (const Declaration& option : declarations()) {
    const bool secret = option.role == Declaration::Role::Secret;
    if (secret && !with_help) continue;
    if (std::exchange(section, option.section) != option.section)
      yaml += std::format("\n# == {} ==\n", section);
    if (std::exchange(group, option.group()) != option.group() && !group.empty())
      yaml += std::format("{}{}:\n", with_help ? "\n" : "", group);
    const std::string_view indent = group.empty() ? "" : "  ";
    const std::string_view name = group.empty() ? option.key : option.key.substr(group.size() + 1);
    if (with_help)
      yaml += '\n' + comment(std::format("{} [{}]", option.help, option.describe(option.range)), indent);
    yaml += secret ? std::format("# {}: (not shown)\n", name)
                   : std::format("{}{}: {}\n", indent, name, option.write(shown));
  }
  return yaml;
}

std::string options_reference() {
  const Options defaults;
  std::string markdown;
  std::string_view section;
  for (const Declaration& option : declarations()) {
    if (std::exchange(section, option.section) != option.section)
      markdown +=
          std::format("\n## {}\n\n| Key | Default | Values | Meaning |\n|---|---|---|---|\n", section);
    const std::string initial = option.write(defaults);
    markdown += std::format("| `{}`{} | {} | {} | {} |\n", option.key,
                            option.role == Declaration::Role::Training ? " †" : "",
                            initial == "null" ? "unset" : std::format("`{}`", initial),
                            option.describe(option.range), option.help);
  }
  return markdown;
}

}  // namespace brume
