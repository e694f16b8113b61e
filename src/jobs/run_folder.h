#pragma once

#include <optional>
#include <vector>

#include "config/options.h"
#include "storage/storage.h"

namespace brume {

class Cluster;
class Mirror;

// In a LoRA's run, its model folder and its checkpoints.
inline constexpr auto kLoraFile = "lora.safetensors";

// Where a run keeps its files: on this machine, or in a bucket. All paths but local() are addresses of
// Storage.
class RunFolder {
 public:
  explicit RunFolder(const Options& options);
  explicit RunFolder(Path path, Storage storage = Storage());
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  // Makes the folder and keeps other processes from training in it, for as long as this object lives. A
  // process on another machine can take over a run in a bucket, and publish() then fails. An InputError says
  // if the hosts do not all see the same folder.
  void claim(Cluster& cluster);

  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] bool is_in_bucket() const { return is_remote(path_.native()); }
  [[nodiscard]] Path model() const { return path_ / "model"; }
  [[nodiscard]] Path checkpoint(Index steps) const { return path_ / "checkpoints" / std::to_string(steps); }
  [[nodiscard]] Path unfinished_checkpoint(Index steps) const;               // where its files are gathered
  [[nodiscard]] std::vector<Index> checkpoints() const;                      // the whole ones, oldest first
  void keep_checkpoints(Index count, std::optional<Index> also = {}) const;  // the newest
  void set_aside(Index steps) const;  // so that it no longer counts as a checkpoint

  // The newest, if that program made the run.
  [[nodiscard]] std::optional<Path> maxdiffusions_checkpoint() const;

  // Where to write config.yml, the metrics files, the journal, the report and the log after claim(). They
  // reach a bucket within a minute.
  [[nodiscard]] const Path& local() const { return local_; }
  [[nodiscard]] Path log() const;
  void secure_records() const;  // sends them now, or flushes them to the disk
  void check_ownership() const;

  // Has `make` write a local file or folder, which ends up at `address`. A folder must hold a Provenance. Of
  // several hosts, only the first does.
  void publish(const Path& address, const std::function<void(const Path&)>& make) const;

  // A file in samples/ that did not exist: the stem, followed by a number if that is taken.
  [[nodiscard]] Path new_sample(const std::string& stem, const std::string& extension) const;

 private:
  void lock();
  void require_common_folder(Cluster& cluster) const;
  [[nodiscard]] std::vector<Index> remote_checkpoints(const std::string& holding) const;

  Path path_;
  Storage storage_;
  Path local_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> lock_{nullptr, std::fclose};
  Index host_ = 0;
  std::string owner_;
  std::unique_ptr<Mirror> mirror_;
};

}  // namespace brume
