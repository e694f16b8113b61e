#pragma once

#include <optional>
#include <vector>

#include "config/options.h"

namespace brume {

inline constexpr auto kLoraFile =
    "lora.safetensors";  // in a LoRA's run, its model folder and its checkpoints

// Where a run keeps its files.
class RunFolder {
 public:
  explicit RunFolder(const Options& options) : path_(options.output_dir / options.run_name) {}
  explicit RunFolder(Path path) : path_(std::move(path)) {}

  // Makes the folder and keeps other processes from training in it, for as long as this object lives.
  void claim();

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] Path model() const { return path_ / "model"; }
  [[nodiscard]] Path checkpoint(Index steps) const { return path_ / "checkpoints" / std::to_string(steps); }
  [[nodiscard]] std::vector<Index> checkpoints() const;  // oldest first

  // A file in samples/ that did not exist: the stem, followed by a number if that is taken.
  [[nodiscard]] Path new_sample(const std::string& stem, const std::string& extension) const;

 private:
  Path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> lock_{nullptr, std::fclose};
};

}  // namespace brume
