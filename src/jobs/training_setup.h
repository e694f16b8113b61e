#pragma once

#include "jobs/batches.h"
#include "jobs/checkpoint.h"
#include "jobs/data_summary.h"
#include "jobs/disk_room.h"
#include "jobs/evaluation.h"
#include "jobs/previews.h"
#include "jobs/site.h"
#include "jobs/training_programs.h"
#include "storage/download_plan.h"

namespace brume {

// The parts of a run, as its options make them. Making them finds what is wrong with the options and the
// files, for `train` and `check` alike. It reads no weights, and leaves nothing in the run's folder. A part
// is missing if it, or one that it needs, is at fault.
class TrainingSetup {
 public:
  enum class Depth : std::uint8_t {
    Trial,  // that saves nothing, so that outputs do not matter
    Quick,
    Thorough,  // also what training would soon find by itself
  };

  // With `plan`, its downloads count toward the disks. The site must outlive this.
  TrainingSetup(const Options& asked, Site& site, Problems& problems, Depth depth, const DownloadPlan* plan);
  TrainingSetup(const TrainingSetup&) = delete;
  TrainingSetup& operator=(const TrainingSetup&) = delete;
  ~TrainingSetup() = default;

  [[nodiscard]] Options recorded_options() const;  // without this host's place among the others
  [[nodiscard]] Provenance provenance() const;     // before the first step
  [[nodiscard]] std::string describe_model() const;
  [[nodiscard]] Index trained_weights() const;

  // The rest is for a set-up without problems, in this order. All hosts make the same calls.
  [[nodiscard]] Index room() const;  // on each device
  void compile(const std::set<Extent>& buckets, bool keeps_encoders);
  void require_room() const;                 // an InputError gives the figures and the keys to change
  [[nodiscard]] Index spare_memory() const;  // of the host, for checkpoints on their way to the disk
  void encode_samples(bool trains);          // or only what previews need
  // Gives the peak learning rate of each model that trains.
  [[nodiscard]] std::vector<double> load_weights(const std::optional<Checkpoint>& checkpoint);

  [[nodiscard]] NoisedBatch noise(const Batch& batch, Index step) const;  // with its items' weights

  // Takes a step with the noise of step 0, and waits for it.
  struct Trial {
    double loss, gradient_norm, seconds;
  };
  [[nodiscard]] Trial try_step(std::span<const Batch> passes, const std::vector<double>& rates);

  Options options;
  std::unique_ptr<Family> family;
  std::optional<Objective> objective;
  std::optional<TrainingPrograms> programs;
  std::optional<Source> source;
  std::optional<Batches> batches;
  std::optional<Evaluation> evaluation;
  std::optional<Previews> previews;

  DataSummary data;
  std::vector<DiskNeed> disks;
  Index global_batch = 0;
  Index total_steps = 0;
  Index saved_steps = 0;  // in the newest checkpoint
  bool fits_mesh = false;
  bool is_finished = false;
  Index preview_memory = 0;  // on each device while they are drawn, once compile() has run

 private:
  void open_model(Problems& problems);
  void open_data(Problems& problems, Depth depth);
  void check_outputs(Problems& problems, Depth depth);
  void check_room_on_disks(Problems& problems, const DownloadPlan* plan);

  Site* site_;
};

// Looks for all that is wrong before anything large is downloaded. An Error lists it, with what is in
// `problems`.
[[nodiscard]] std::unique_ptr<TrainingSetup> set_up_training(const Options& options, Site& site,
                                                             Problems& problems);

}  // namespace brume
