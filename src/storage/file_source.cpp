#include "storage/file_source.h"

#include <algorithm>
#include <ranges>

namespace brume {

bool stays_inside(std::string_view name) {
  const auto is_control = [](unsigned char letter) { return letter < ' '; };
  const auto is_special = [](const auto& letters) {
    const std::string_view part(letters);
    return part.empty() || part == "." || part == "..";
  };
  return !name.empty() && std::ranges::none_of(name, is_control) &&
         std::ranges::none_of(std::views::split(name, '/'), is_special);
}

std::vector<std::string> files_below(const Path& folder) {
  namespace fs = std::filesystem;
  constexpr auto kOptions =
      fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
  std::vector<std::string> files;
  std::error_code unreadable;
  for (fs::recursive_directory_iterator entry(folder, kOptions, unreadable); entry != std::default_sentinel;
       entry.increment(unreadable)) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(unreadable)) {
      files.push_back(entry->path().lexically_relative(folder));
    }
  }
  return files;
}

}  // namespace brume
