#include "config/built_in.h"

#include <filesystem>

namespace brume {

std::map<std::string, std::string> built_in_files(std::string_view prefix) {
  static const std::map<std::string_view, std::string_view> all{
#include "built_in_files.inc"
  };
  std::string folder(prefix);
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  std::map<std::string, std::string> files;
  for (const auto& [path, contents] : all) {
    if (path.starts_with(folder)) files.emplace(path.substr(folder.size()), contents);
  }
  return files;
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const auto& [name, contents] : built_in_files("")) {
    const std::filesystem::path file = name;
    if (!file.has_parent_path() && file.extension() == ".yml") names.push_back(file.stem());
  }
  return names;
}

}  // namespace brume
