#include "storage/model_folder.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "storage/file_source.h"
#include "storage/hub_repository.h"

namespace brume {
namespace {

constexpr int kMostListed = 20;

class DiskFiles final : public FileSource {
 public:
  explicit DiskFiles(Path root) : root_(std::move(root)) {}

  bool contains(const std::string& file) const override { return is_file(root_ / file); }
  std::vector<std::string> list() const override { return files_below(root_); }
  Path fetch(const std::string& file) const override { return root_ / file; }

 private:
  Path root_;
};

class MemoryFiles final : public FileSource {
 public:
  explicit MemoryFiles(std::map<std::string, std::string> files) : files_(std::move(files)) {}

  bool contains(const std::string& file) const override { return files_.contains(file); }
  std::vector<std::string> list() const override { return {std::from_range, std::views::keys(files_)}; }
  Path fetch(const std::string& file) const override { fail("{} is built in, and has no path.", file); }
  std::string read(const std::string& file) const override { return files_.at(file); }

 private:
  std::map<std::string, std::string> files_;
};

std::string joined(std::string_view folder, std::string_view name) {
  return std::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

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

std::string unescaped(std::string_view text) {  // "%20" is a space
  std::string result;
  while (!text.empty()) {
    unsigned char code = 0;
    const bool escaped = text.size() >= 3 && text[0] == '%' &&
                         std::from_chars(&text[1], &text[2] + 1, code, 16).ptr == &text[2] + 1;
    result += escaped ? static_cast<char>(code) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return result;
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
  const std::string revision = unescaped(take_segment(rest));
  if ((host != "huggingface.co" && host != "hf.co") || !is_repository_name(repository) ||
      (view != "blob" && view != "resolve") || rest.empty()) {
    fail<InputError>(
        "{} is not the address of a file on huggingface.co. Name a repository as OWNER/NAME, and download "
        "other sites' files first.",
        address);
  }
  return fetch_from_hub(repository, unescaped(rest), {.revision = revision, .token = token});
}

}  // namespace

ModelFolder::ModelFolder(std::shared_ptr<const FileSource> source, std::string name, std::string subfolder)
    : source_(std::move(source)), name_(std::move(name)), subfolder_(std::move(subfolder)) {}

ModelFolder ModelFolder::open(const std::string& name_or_path, const HubAccess& access) {
  const Path path = expand_tilde(name_or_path);
  std::error_code absent;
  if (std::filesystem::is_directory(path, absent)) return {std::make_shared<DiskFiles>(path), name_or_path};
  if (is_file(path)) {
    fail<InputError>("{} is a single file. Name a diffusers folder, or a repository on the Hugging Face Hub.",
                     name_or_path);
  }
  if (!is_repository_name(name_or_path)) {
    fail<InputError>(
        "There is no folder \"{}\". Name a diffusers folder, or a repository on the Hugging Face Hub as "
        "OWNER/NAME.",
        name_or_path);
  }
  return {open_hub_repository(name_or_path, access.revision, HubSettings::from_environment(access.token)),
          name_or_path};
}

ModelFolder ModelFolder::in_memory(std::string name, std::map<std::string, std::string> files) {
  return {std::make_shared<MemoryFiles>(std::move(files)), std::move(name)};
}

ModelFolder ModelFolder::operator/(std::string_view subfolder) const {
  if (subfolder.empty()) return *this;
  return {source_, describe(subfolder), subfolder_ + joined(subfolder, "")};
}

std::string ModelFolder::name() const { return name_; }

std::string ModelFolder::describe(std::string_view file) const { return joined(name_, file); }

bool ModelFolder::contains(std::string_view file) const {
  const std::string full = subfolder_ + std::string(file);
  return stays_inside(full) && source_->contains(full);
}

std::vector<std::string> ModelFolder::list() const {
  std::vector<std::string> files;
  for (const std::string& full : source_->list()) {
    const bool hidden = full.starts_with('.') || full.contains("/.");
    if (!hidden && full.starts_with(subfolder_)) files.push_back(full.substr(subfolder_.size()));
  }
  std::ranges::sort(files);
  return files;
}

std::string ModelFolder::advice() const { return source_->advice(); }

std::string ModelFolder::existing(std::string_view file) const {
  std::string full = subfolder_ + std::string(file);
  if (!stays_inside(full)) fail<InputError>("{:?} is not the name of a file inside {}.", file, name_);
  if (!source_->contains(full)) fail<InputError>("{} is missing. {}", describe(file), advice());
  return full;
}

Path ModelFolder::fetch(std::string_view file) const { return source_->fetch(existing(file)); }

std::string ModelFolder::read(std::string_view file) const { return source_->read(existing(file)); }

bool is_weight_file_name(std::string_view name) {
  constexpr std::array kExtensions{".safetensors", ".sft", ".ckpt", ".pt", ".pth", ".bin", ".msgpack"};
  return std::ranges::any_of(kExtensions, [&](const char* extension) { return name.ends_with(extension); });
}

std::optional<Path> fetch_named_file(const std::string& name, const HubAccess& access) {
  if (name.starts_with("https://") || name.starts_with("http://")) return fetch_address(name, access.token);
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
