#include "jobs/early_stopping.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

namespace brume {

void EarlyStopping::resume(const Provenance& work, const Options& now) {
  const auto measure_of = [](const Options& all) {
    return std::tuple(place_of(all.eval_data_dir.value_or("")), all.timesteps_list, all.num_eval_samples,
                      all.eval_max_number_of_samples_in_bucket, all.seed);
  };
  const auto changes_loss = [](const OptionChange& change) {
    constexpr auto kKeys = std::to_array<std::string_view>(
        {"resolution", "height", "width", "aspect_buckets", "num_frames", "fps", "frame_buckets", "snr_gamma",
         "disable_training_weights", "prediction_type", "max_caption_tokens", "clip_skip", "vae",
         "vae_tile_size", "train_guidance_scale", "default_caption", "instance_prompt"});
    return std::ranges::contains(kKeys, change.key);
  };
  const bool counts = now.early_stopping_patience && measure_of(work.options) == measure_of(now) &&
                      std::ranges::none_of(training_changes(work.options, now), changes_loss);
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
