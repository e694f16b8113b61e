#pragma once

#include <map>

#include "base/files.h"
#include "config/options.h"
#include "storage/storage.h"

namespace brume {

inline constexpr auto kProvenanceFile = "brume.json";
inline constexpr auto kPositionFile = "data.json";  // in a checkpoint

// The lowest evaluation loss of a run that may stop early.
struct BestLoss {
  double loss = 0;
  Index steps = 0;
  Index evaluations_since = 0;
};

// How a checkpoint or a trained model came about: the file brume.json and the options beside it.
struct Provenance {
  Index steps = 0;
  Index samples = 0;  // in the dataset
  Index batch = 0;    // samples in a step, on all devices
  Options options;
  std::map<std::string, std::string> places;  // from the root, of the weights that the options name on disk
  std::string data_position;     // JSON: where the stream of samples stands. Only checkpoints have one.
  std::optional<BestLoss> best;  // a result then has the weights of that step
  Index failed_steps = 0;        // in a row, up to the last

  void write(const Path& folder) const;
  // Nothing if the folder has none.
  [[nodiscard]] static std::optional<Provenance> read(const Path& folder, const Storage& storage = Storage());

  [[nodiscard]] Options located() const;  // with names of weights that hold from any directory
  // Whether the option has the same value, or names the same file.
  [[nodiscard]] bool kept(std::string_view key, const Options& now) const;
  [[nodiscard]] bool has_same_task(const Provenance& now) const;  // so that their losses can be compared
  [[nodiscard]] std::vector<std::string> changes(const Provenance& now) const;  // "seed was 0 and is now 1"
};

// A path from the root, or `name` itself if nothing on disk has that name. A remote folder loses its closing
// slash.
[[nodiscard]] std::string place_of(const std::string& name);

}  // namespace brume
