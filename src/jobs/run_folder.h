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

// How a checkpoint or a trained model came about: the file brume.json and the options beside it.
struct Provenance {
  Index steps = 0;
  Index samples = 0;  // in the dataset
  Index batch = 0;    // samples in a step, on all devices
  Options options;
  std::string model_folder;  // where the pretrained model was, from the root; empty unless it is on disk

  void write(const Path& folder) const;
  [[nodiscard]] static std::optional<Provenance> read(const Path& folder);  // nothing if it has none

  [[nodiscard]] std::string pretrained_model() const;  // a name for it that holds from any directory
  [[nodiscard]] bool started_from_model_of(const Options& other) const;
  [[nodiscard]] std::vector<std::string> changes(const Provenance& other) const;  // "seed was 0 and is now 1"
};

}  // namespace brume
