#include "formats/records/datasets/saved.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace brume::datasets {
namespace {

Json read_description(const Storage& storage, const std::string& address) {
  const std::optional<FileInfo> file = storage.find(address);
  return file ? parse_json(storage.read(*file, kLargestDescription), address) : Json();
}

}  // namespace

std::optional<std::map<std::string, std::string>> SavedDataset::splits() const try {
  std::map<std::string, std::string> folders;
  if (const Json dictionary = read_description(*storage_, folder_ + "dataset_dict.json");
      dictionary.contains("splits")) {
    for (const std::string& split : dictionary["splits"].get<std::vector<std::string>>())
      folders[split] = as_folder(folder_, split);
    return folders;
  }
  const Json state = read_description(*storage_, folder_ + "state.json");
  if (!state.contains("_data_files")) return std::nullopt;
  folders["train"] = folder_;
  if (state.contains("_split") && state["_split"].is_string())
    folders[state["_split"].get<std::string>()] = folder_;
  return folders;
} catch (const Json::exception&) {
  damaged();
}

Files SavedDataset::files(const std::string& folder, const Files& present) const try {
  const Json state = read_description(*storage_, folder + "state.json");
  Files listed;
  for (const Json& entry : state.at("_data_files")) {
    const std::string address = folder + entry.at("filename").get<std::string>();
    const auto file = std::ranges::lower_bound(present, address, {}, &FileInfo::address);
    if (file == present.end() || file->address != address)
      fail<InputError>("There is no file {}, which state.json lists. Save or copy the dataset again.",
                       address);
    listed.push_back(*file);
  }
  return listed;
} catch (const Json::exception&) {
  damaged();
}

void SavedDataset::damaged() const {
  fail<InputError>(
      "{} is not as save_to_disk writes it: state.json or dataset_dict.json is missing or damaged.", folder_);
}

}  // namespace brume::datasets
