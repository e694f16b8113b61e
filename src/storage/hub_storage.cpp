#include "storage/hub_storage.h"

#include <map>
#include <mutex>

#include "storage/file_source.h"
#include "storage/hub_client.h"
#include "storage/hub_repository.h"

namespace brume {
namespace {

// The length of the first `count` parts of a path.
std::size_t length_of_parts(std::string_view path, int count) {
  std::size_t end = path.find('/');
  while (--count > 0 && end != std::string_view::npos) end = path.find('/', end + 1);
  return std::min(end, path.size());
}

// One revision of a repository.
class Snapshot {
 public:
  Snapshot(const HubAddress& address, const HubSettings& settings)
      : client(address.repository, settings),
        revision_(address.revision.empty() ? "main" : address.revision) {}

  [[nodiscard]] std::string commit() const {
    const std::scoped_lock lock(mutex_);
    if (commit_.empty()) commit_ = client.commit_of(revision_);
    return commit_;
  }

  HubClient client;

 private:
  std::string revision_;
  mutable std::mutex mutex_;
  mutable std::string commit_;
};

class HubFile final : public InputFile {
 public:
  HubFile(std::shared_ptr<const Snapshot> snapshot, const FileInfo& file)
      : InputFile(file), snapshot_(std::move(snapshot)), path_(HubAddress(file.address).path) {}

  void read(Index offset, std::span<char> into) const override try {
    std::unique_lock lock(mutex_);
    std::string location = location_;
    lock.unlock();
    snapshot_->client.download(snapshot_->commit(), path_, offset, offset + std::ssize(into),
                               http::filling(into, offset), location);
    lock.lock();
    location_ = location;
  } catch (const http::Unavailable& problem) {
    give_up("read", info().address, problem);
  }

 private:
  std::shared_ptr<const Snapshot> snapshot_;
  std::string path_;
  mutable std::mutex mutex_;
  mutable std::string location_;
};

class HubStorage final : public Service {
 public:
  explicit HubStorage(HubSettings settings) : settings_(std::move(settings)) {}

  std::string user() const override { return settings_.user(); }

  std::optional<FileInfo> find(const std::string& address) const override {
    const HubAddress parts(address);
    const auto snapshot = snapshot_of(parts);
    if (!stays_inside(parts.path)) return std::nullopt;
    return snapshot->client.find(snapshot->commit(), parts.path).transform([&](const Blob& blob) {
      return FileInfo{address, blob.size, blob.etag};
    });
  }

  std::vector<FileInfo> list(const Search& search) const override {
    const HubAddress parts(search.folder);
    const auto snapshot = snapshot_of(parts);
    const std::string folder = parts.path.substr(0, parts.path.find_last_not_of('/') + 1);
    std::vector<FileInfo> files;
    for (const auto& [path, blob] : snapshot->client.tree(snapshot->commit(), folder, search.depth > 1))
      if (search.admits(parts.root + path)) files.push_back({parts.root + path, blob.size, blob.etag});
    return files;
  }

  std::shared_ptr<const InputFile> open(const FileInfo& file) const override {
    return std::make_shared<HubFile>(snapshot_of(HubAddress(file.address)), file);
  }

  void write(const std::string& address, std::string_view /*contents*/, bool /*durable*/) const override {
    read_only(address);
  }
  void copy(const InputFile& /*source*/, const std::string& address) const override { read_only(address); }
  void remove(const std::string& address) const override { read_only(address); }

 private:
  [[noreturn]] static void read_only(const std::string& address) {
    fail<InputError>(
        "Cannot write {}: Brume only reads from the Hugging Face Hub. Name a local folder, or one in gs://.",
        address);
  }

  std::shared_ptr<const Snapshot> snapshot_of(const HubAddress& address) const {
    if (settings_.offline) {
      fail<AccessError>(
          "{} is read from the Hugging Face Hub, which HF_HUB_OFFLINE forbids. Unset it, or download the "
          "files and name their folder.",
          address.root);
    }
    const std::scoped_lock lock(mutex_);
    auto& snapshot = snapshots_[{address.repository, address.revision.empty() ? "main" : address.revision}];
    if (!snapshot) snapshot = std::make_shared<Snapshot>(address, settings_);
    return snapshot;
  }

  HubSettings settings_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, std::string>, std::shared_ptr<const Snapshot>> snapshots_;
};

}  // namespace

HubAddress::HubAddress(const std::string& address) {
  std::string_view rest = std::string_view(address).substr(std::string_view("hf://").size());
  if (rest.starts_with("models/")) rest.remove_prefix(std::string_view("models/").size());
  const std::size_t kind = rest.starts_with(kDatasets) ? kDatasets.size() : 0;
  repository = rest.substr(0, std::min(rest.find('@'), length_of_parts(rest, kind > 0 ? 3 : 2)));
  rest.remove_prefix(repository.size());
  if (rest.starts_with('@')) {  // only the Hub's own references may hold slashes that are not written %2F
    const bool is_special = rest.starts_with("@refs/convert/") || rest.starts_with("@refs/pr/");
    const std::size_t length = length_of_parts(rest, is_special ? 3 : 1);
    revision = http::unescape(rest.substr(1, length - 1));
    rest.remove_prefix(length);
  }
  root = address.substr(0, address.size() - rest.size()) + '/';
  path = rest.substr(rest.empty() ? 0 : 1);
  if (!is_repository_name(repository.substr(kind)) || !(revision.empty() || stays_inside(revision)))
    fail<InputError>("{} names no repository. Write hf://datasets/OWNER/NAME[@REVISION]/FILE.", address);
}

std::optional<HubAddress> hub_model_at(const std::string& name, const std::string& revision) {
  if (!name.starts_with("hf://")) return std::nullopt;
  HubAddress address(name);
  if (address.revision.empty()) address.revision = revision;
  return address.repository.starts_with(kDatasets) ? std::nullopt : std::optional(address);
}

std::shared_ptr<const Service> open_hub_storage(const HubSettings& settings) {
  return std::make_shared<HubStorage>(settings);
}

}  // namespace brume
