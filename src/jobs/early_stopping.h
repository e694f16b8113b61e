#pragma once

#include "jobs/provenance.h"

namespace brume {

// Follows the evaluation loss, if early_stopping_patience is set.
class EarlyStopping {
 public:
  explicit EarlyStopping(const Options& options) : options_(&options) {}

  // A loss that was measured otherwise than `now` would measure it is forgotten.
  void resume(const Provenance& work, const Options& now);
  void add(double loss, Index steps);
  void forget() { best_.reset(); }

  [[nodiscard]] const std::optional<BestLoss>& best() const { return best_; }
  [[nodiscard]] bool is_best(Index steps) const { return best_ && best_->steps == steps; }
  [[nodiscard]] bool stops() const {
    return best_ && best_->evaluations_since >= options_->early_stopping_patience;
  }

 private:
  const Options* options_;
  std::optional<BestLoss> best_;
};

}  // namespace brume
