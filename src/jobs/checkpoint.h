#pragma once

#include "base/safetensors.h"
#include "families/family.h"
#include "jobs/checkpoint_format.h"
#include "jobs/provenance.h"
#include "jobs/run_folder.h"
#include "nn/optimizer.h"

namespace brume {

class ScratchFolder;

// What comes before a weight's buffer in the name of the one that is the run's result: its average, if any.
[[nodiscard]] std::string result_prefix(const Options& options);

// A checkpoint's files are not those that were written.
class DamageError : public InputError {
 public:
  using InputError::InputError;
};

// The state of training after some steps. Random draws and the order of samples follow from the step alone.
class Checkpoint {
 public:
  // Checks the small files at once, and the tensors before they are read. A remote one's are fetched into the
  // cache.
  explicit Checkpoint(Path folder, Storage storage = Storage());

  // The newest that is sound, checked by the hosts together. Those after it are reported and set aside. With
  // `one_reader`, only the first host reads its tensors.
  [[nodiscard]] static std::optional<Checkpoint> newest(const RunFolder& run, Cluster& cluster,
                                                        bool one_reader);

  [[nodiscard]] const Provenance& provenance() const { return provenance_; }
  [[nodiscard]] Array read(const std::string& buffer) const;

  // An InputError says why it cannot be continued with these options.
  void check_resumable(const Provenance& now) const;
  void report_changes(const Provenance& now) const;
  void restore(Optimizer& optimizer, Cluster& cluster) const;    // and the weights that it trains
  void load_result(Engine& engine, const Family& family) const;  // only those weights, or their averages

 private:
  struct Part {
    std::shared_ptr<const SafetensorsFile> file;
    std::string name;
    Shape origin;
  };
  struct Contents {
    TensorTypes types;  // of whole buffers
    std::multimap<std::string, Part> parts;
  };

  [[noreturn]] void damaged(std::string_view how) const;
  [[nodiscard]] Path fetch(const std::string& name, bool verifies) const;
  // Verifies that host's share of the files.
  [[nodiscard]] Contents open_tensors(Index host, Index hosts) const;
  [[nodiscard]] const Contents& contents() const;

  Path folder_;
  Storage storage_;
  Checksums checksums_;
  Provenance provenance_;
  bool one_reader_ = false;
  std::shared_ptr<ScratchFolder> scratch_;  // for remote tensors that are needed only once
  mutable std::optional<Contents> contents_;
};

}  // namespace brume
