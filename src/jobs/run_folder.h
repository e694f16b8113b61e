#pragma once

#include <optional>
#include <vector>

#include "config/options.h"
#include "storage/storage.h"

namespace brume {

class Mirror;

inline constexpr auto kLoraFile =
    "lora.safetensors";  // in a LoRA's run, its model folder and its checkpoints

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
  // process on another machine can take over a run in a bucket, and publish() then fails.
  void claim();

  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] Path model() const { return path_ / "model"; }
  [[nodiscard]] Path checkpoint(Index steps) const { return path_ / "checkpoints" / std::to_string(steps); }
  [[nodiscard]] std::vector<Index> checkpoints() const;                      // the whole ones, oldest first
  void keep_checkpoints(Index count, std::optional<Index> also = {}) const;  // the newest

  // Where to write config.yml, metrics.jsonl and logs/ after claim(). They reach a bucket within a minute,
  // and before anything that is published.
  [[nodiscard]] const Path& local() const { return local_; }

  // Has `make` write a local file or folder, which ends up at `address`. A folder must hold a Provenance.
  void publish(const Path& address, const std::function<void(const Path&)>& make) const;

  // A file in samples/ that did not exist: the stem, followed by a number if that is taken.
  [[nodiscard]] Path new_sample(const std::string& stem, const std::string& extension) const;

 private:
  void claim_bucket();
  void check_ownership() const;
  [[nodiscard]] std::vector<Index> remote_checkpoints(const std::string& holding) const;

  Path path_;
  Storage storage_;
  Path local_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> lock_{nullptr, std::fclose};
  std::string owner_;
  std::unique_ptr<Mirror> mirror_;
};

}  // namespace brume
