// The ways to name one weight file, which fetch_named_file() tells apart.
#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "storage/hub_repository.h"
#include "storage/hub_storage.h"
#include "storage/model_folder.h"

namespace brume {
namespace {

constexpr int kMostListed = 20;

// Removes and returns what comes before the first slash.
std::string take_segment(std::string_view& path) {
  const std::string segment(path.substr(0, path.find('/')));
  path.remove_prefix(std::min(segment.size() + 1, path.size()));
  return segment;
}

std::string take_repository(std::string_view& path) {
  const std::string owner = take_segment(path);
  return owner + '/' + take_segment(path);
}

Path fetch_from_hub(const std::string& repository, std::string_view file, const HubAccess& access) {
  const ModelFolder folder = ModelFolder::open(repository, access);
  if (!folder.contains(file)) {
    const std::vector<std::string> all = folder.list();
    fail<InputError>("There is no file {}. The weight files found in that repository are {:n}.",
                     folder.describe(file),
                     std::vector(std::from_range, all | std::views::filter(is_weight_file_name) |
                                                      std::views::take(kMostListed)));
  }
  return folder.fetch(file);
}

// https://huggingface.co/OWNER/REPOSITORY/blob/REVISION/FILE?download=true
Path fetch_address(std::string_view address, const std::string& token) {
  address = address.substr(0, address.find_first_of("?#"));
  std::string_view rest = address.substr(address.find("://") + 3);
  const std::string host = take_segment(rest);
  const std::string repository = take_repository(rest);
  const std::string view = take_segment(rest);
  const std::string revision = http::unescape(take_segment(rest));
  if ((host != "huggingface.co" && host != "hf.co") || !is_repository_name(repository) ||
      (view != "blob" && view != "resolve") || rest.empty()) {
    fail<InputError>(
        "{} is not the address of a file on huggingface.co. Name a repository as OWNER/NAME, and download "
        "other sites' files first.",
        address);
  }
  return fetch_from_hub(repository, http::unescape(rest), {.revision = revision, .token = token});
}

std::optional<Path> fetch_remote(const std::string& address, const HubAccess& access) {
  if (const std::optional<HubAddress> at = hub_model_at(address, access.revision)) {
    const ModelFolder repository = ModelFolder::open(at->root, access);
    if (!repository.contains(at->path) && !is_weight_file_name(at->path)) return std::nullopt;
    return repository.fetch(at->path);
  }
  const Storage storage(access.token);
  if (const std::optional<FileInfo> file = storage.find(address)) return storage.fetch(*file);
  if (!is_weight_file_name(address) || !storage.list(address).empty()) return std::nullopt;
  return storage.fetch(address);  // which says that it is missing
}

}  // namespace

std::optional<Path> fetch_named_file(const std::string& name, const HubAccess& access) {
  if (name.starts_with("https://") || name.starts_with("http://")) return fetch_address(name, access.token);
  if (is_remote(name)) return fetch_remote(name, access);
  Path path = expand_tilde(name);
  if (is_file(path)) return path;
  std::error_code absent;
  if (!is_weight_file_name(name) || std::filesystem::is_directory(path, absent)) return std::nullopt;

  std::string_view file = name;
  const std::string repository = take_repository(file);
  if (file.empty() || !is_repository_name(repository) || std::filesystem::is_directory(repository, absent)) {
    fail<InputError>(
        "There is no file \"{}\". Check the path, or name a file on the Hugging Face Hub as "
        "OWNER/REPOSITORY/FILE.",
        name);
  }
  return fetch_from_hub(repository, file, access);
}

}  // namespace brume
