#pragma once

#include "base/safetensors.h"
#include "families/family.h"
#include "jobs/provenance.h"
#include "jobs/run_folder.h"
#include "nn/optimizer.h"

namespace brume {

// What comes before a weight's buffer in the name of the one that is the run's result: its average, if any.
[[nodiscard]] std::string result_prefix(const Options& options);

// The state of training after some steps. Random draws and the order of samples follow from the step alone.
class Checkpoint {
 public:
  explicit Checkpoint(Path folder, Storage storage = Storage());  // an InputError names a damaged one
  [[nodiscard]] static std::optional<Checkpoint> newest(const RunFolder& run);

  // Writes the engine's buffers `state`, and any other files, atomically, and then prunes older checkpoints
  // but that with the best loss.
  static void save(const RunFolder& run, const Provenance& provenance, Engine& engine,
                   const TensorTypes& state, const std::function<void(const Path& folder)>& add_files);

  [[nodiscard]] const Provenance& provenance() const { return provenance_; }
  [[nodiscard]] const SafetensorsFile& tensors() const;  // remote ones are fetched into the cache

  // An InputError says why it cannot be continued with these options. Lesser changes are reported.
  void check_resumable(const Provenance& now) const;
  void restore(Optimizer& optimizer) const;                      // and the weights that it trains
  void load_result(Engine& engine, const Family& family) const;  // only those weights, or their averages

 private:
  Path folder_;
  Storage storage_;
  mutable std::optional<SafetensorsFile> tensors_;
  Provenance provenance_;
};

}  // namespace brume
