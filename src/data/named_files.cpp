#include "data/named_files.h"

#include <algorithm>

#include "formats/text.h"

namespace brume {
namespace {

std::string joined(const std::string& folder, const std::string& name) {
  const std::size_t start = is_remote(folder) ? folder.find("://") + 3 : 0;
  return folder.substr(0, start) + (Path(folder.substr(start)) / name).lexically_normal().string();
}

}  // namespace

std::vector<std::string> places_of(std::string named, const std::string& table, const std::string& root) {
  if (named.starts_with("http://") || named.starts_with("https://"))
    fail<InputError>(
        "Its image is on the web, and is not fetched. Download the images first, as img2dataset does.");
  if (is_remote(named) && (named.starts_with("hf://") || !table.starts_with("hf://"))) return {named};

  std::vector<std::string> spellings{named};
  std::ranges::replace(named, '\\', '/');  // as typed on Windows, or after a comma and a space
  if (trimmed(named) != spellings.front()) spellings.emplace_back(trimmed(named));

  const std::string folder = table.substr(0, table.rfind('/') + 1);
  std::vector<std::string> places;
  for (const std::string& name : spellings) {
    for (const std::string& base : {folder, root.empty() ? folder : root}) {
      const std::string place = joined(base, name);
      const bool may_read = !is_remote(table) || place.starts_with(joined(root.empty() ? folder : root, ""));
      if (may_read && !std::ranges::contains(places, place)) places.push_back(place);
    }
    if (!is_remote(table) && !is_remote(name))
      places.push_back(name);  // `datasets` starts from the working folder
  }
  if (places.empty()) fail<InputError>("{:.200?} lies outside the dataset.", named);
  return places;
}

FileInfo find_named(const Storage& storage, const std::string& named, const std::string& table,
                    const std::string& root) {
  const std::vector<std::string> places = places_of(named, table, root);
  for (const std::string& place : places)
    if (std::optional<FileInfo> file = storage.find(place)) return *std::move(file);
  fail<InputError>("There is no file {:.500}.", places.front());
}

}  // namespace brume
