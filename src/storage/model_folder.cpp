#include "storage/model_folder.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "storage/file_source.h"
#include "storage/hub_repository.h"
#include "storage/hub_storage.h"

namespace brume {
namespace {

[[noreturn]] void refuse_single_file(const std::string& name) {
  fail<InputError>("{} is a single file. Name a diffusers folder, or a repository on the Hugging Face Hub.",
                   name);
}

class DiskFiles final : public FileSource {
 public:
  explicit DiskFiles(Path root) : root_(std::move(root)) {}

  bool contains(const std::string& file) const override { return is_file(root_ / file); }
  std::vector<std::string> list() const override { return files_below(root_); }
  Path fetch(const std::string& file) const override { return root_ / file; }

 private:
  Path root_;
};

// A remote folder as it was when it was opened.
class RemoteFiles final : public FileSource {
 public:
  RemoteFiles(Storage storage, const std::string& folder) : storage_(std::move(storage)) {
    const std::size_t length = join_address(folder, "").size();
    for (const FileInfo& file : storage_.list(folder)) files_.emplace(file.address.substr(length), file);
    if (!files_.empty()) return;
    if (storage_.find(folder)) refuse_single_file(folder);
    fail<InputError>("There are no files in {}. Check the name.", folder);
  }

  bool contains(const std::string& file) const override { return files_.contains(file); }
  std::vector<std::string> list() const override { return {std::from_range, std::views::keys(files_)}; }
  Path fetch(const std::string& file) const override { return storage_.fetch(files_.at(file)); }

 private:
  Storage storage_;
  std::map<std::string, FileInfo> files_;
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

}  // namespace

ModelFolder::ModelFolder(std::shared_ptr<const FileSource> source, std::string name, std::string subfolder)
    : source_(std::move(source)), name_(std::move(name)), subfolder_(std::move(subfolder)) {}

ModelFolder ModelFolder::open(const std::string& name_or_path, const HubAccess& access) {
  if (const std::optional<HubAddress> at = hub_model_at(name_or_path, access.revision)) {
    return {open_hub_repository(at->repository, at->revision, HubSettings::from_environment(access.token)),
            name_or_path, join_address(at->path, "")};
  }
  if (is_remote(name_or_path))
    return {std::make_shared<RemoteFiles>(Storage(access.token), name_or_path), name_or_path};
  const Path path = expand_tilde(name_or_path);
  std::error_code absent;
  if (std::filesystem::is_directory(path, absent)) return {std::make_shared<DiskFiles>(path), name_or_path};
  if (is_file(path)) refuse_single_file(name_or_path);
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
  return {source_, describe(subfolder), subfolder_ + join_address(subfolder, "")};
}

std::string ModelFolder::name() const { return name_; }

std::string ModelFolder::describe(std::string_view file) const { return join_address(name_, file); }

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

}  // namespace brume
