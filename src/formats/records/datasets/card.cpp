#include "formats/records/datasets/card.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "formats/text.h"

namespace brume::datasets {
namespace {

constexpr std::size_t kMostPatterns = 100'000;  // since aliases let a short text stand for any number

// Between two lines of three dashes.
std::string front_matter(std::string_view readme) {
  if (readme.starts_with(byte_order_mark(TextEncoding::Utf8)))
    readme.remove_prefix(byte_order_mark(TextEncoding::Utf8).size());
  readme.remove_prefix(std::min(readme.find_first_not_of(" \t\r\n"), readme.size()));
  if (!readme.starts_with("---")) return {};
  const std::size_t end = readme.find("\n---");
  return end == std::string_view::npos ? std::string() : std::string(readme.substr(0, end + 1));
}

void add_patterns(const YAML::Node& node, CardConfig& config) {
  std::size_t count = 0;
  const auto add = [&](const YAML::Node& pattern, const std::string& to) {
    if (++count > kMostPatterns) throw YAML::Exception(pattern.Mark(), "it has too many patterns");
    config.patterns[to].push_back(pattern.as<std::string>());
  };
  const auto add_all = [&](const YAML::Node& patterns, const std::string& to) {
    if (!patterns.IsSequence())
      add(patterns, to);
    else
      for (const YAML::Node& pattern : patterns) add(pattern, to);
  };
  if (node.IsScalar()) add(node, "train");
  for (const auto& entry : node) {
    if (node.IsMap())
      add_all(entry.second, entry.first.as<std::string>());
    else if (entry.IsMap())
      add_all(entry["path"], entry["split"].as<std::string>());
    else
      add(entry, "train");
  }
}

std::string config_name(const YAML::Node& config) { return config["config_name"].as<std::string>("default"); }

CardConfig read_config(const YAML::Node& node) {
  CardConfig config{
      .folder = node["data_dir"] && !node["data_dir"].IsNull() ? node["data_dir"].as<std::string>() : ""};
  if (node["data_files"]) add_patterns(node["data_files"], config);
  return config;
}

std::vector<YAML::Node> configs_in(const std::string& yaml) {
  if (!yaml.contains("configs")) return {};
  const YAML::Node card = YAML::Load(yaml);
  std::vector<YAML::Node> configs;
  if (!card.IsMap() || !card["configs"] || !card["configs"].IsSequence()) return configs;
  for (const YAML::Node& config : card["configs"])
    if (config.IsMap()) configs.push_back(config);  // old cards list bare names
  return configs;
}

}  // namespace

std::optional<CardConfig> choose_config(std::string_view readme, const std::string& dataset,
                                        const std::string& name) try {
  const std::vector<YAML::Node> configs = configs_in(front_matter(readme));
  if (configs.empty()) {
    if (name.empty() || name == "default") return std::nullopt;
    fail<InputError>("{} has no config \"{}\", nor any other. Leave the config out, or name a subfolder.",
                     dataset, name);
  }
  const auto is_marked = [](const YAML::Node& config) { return config["default"].as<bool>(false); };
  auto chosen = name.empty() ? std::ranges::find_if(configs, is_marked) : configs.end();
  if (chosen == configs.end())
    chosen = std::ranges::find(configs, name.empty() ? "default" : name, config_name);
  if (name.empty() && configs.size() == 1) chosen = configs.begin();
  if (chosen != configs.end()) return read_config(*chosen);
  fail<InputError>(
      "{} has no {}. Choose one of {:.600}.", dataset,
      name.empty() ? "default config" : std::format("config \"{}\"", name),
      std::format("{:n}", configs | std::views::transform(config_name) | std::ranges::to<std::vector>()));
} catch (const YAML::Exception& problem) {
  fail<InputError>("The configs in the README.md of {} cannot be read: {:.300}.", dataset, problem.what());
}

}  // namespace brume::datasets
