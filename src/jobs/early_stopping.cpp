#include "jobs/early_stopping.h"

#include <cmath>
#include <tuple>

namespace brume {

void EarlyStopping::resume(const Provenance& work) {
  const auto evaluation_of = [](const Options& all) {
    return std::tuple(place_of(all.eval_data_dir.value_or("")), all.timesteps_list, all.num_eval_samples,
                      all.eval_max_number_of_samples_in_bucket, all.seed);
  };
  const bool counts =
      options_->early_stopping_patience && evaluation_of(work.options) == evaluation_of(*options_);
  best_ = counts ? work.best : std::nullopt;
}

void EarlyStopping::add(double loss, Index steps) {
  if (!options_->early_stopping_patience) return;
  if (std::isfinite(loss) && (!best_ || loss < best_->loss)) {
    best_ = {loss, steps};
  } else if (best_) {
    ++best_->evaluations_since;
  }
}

}  // namespace brume
