#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "base/phase.h"
#include "base/quiet.h"
#include "base/version.h"
#include "jobs/agreement.h"
#include "jobs/earlier_work.h"
#include "jobs/early_stopping.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"
#include "jobs/learning_rate.h"
#include "jobs/profiler.h"
#include "jobs/save_policy.h"
#include "jobs/saver.h"
#include "jobs/status_signal.h"
#include "jobs/step_dump.h"
#include "jobs/step_record.h"
#include "jobs/stop_request.h"
#include "jobs/training_setup.h"

namespace brume {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Index kMostFailedSteps = 5;  // in a row

// Every host has one, and they make the same calls of the cluster and the engine.
class Trainer {
 public:
  Trainer(Site& site, TrainingSetup& setup)
      : cluster_(site.cluster),
        run_(site.run),
        engine_(site.engine.get()),
        setup_(&setup),
        options_(setup.options),
        programs_(setup.programs.value()),
        batches_(setup.batches.value()),
        total_(setup.total_steps) {}

  void run() {
    require_same_data(*cluster_, setup_->source.value(), options_);
    if (!all_hosts(*cluster_, !setup_->is_finished)) return;
    run_.claim(*cluster_);
    log::also_to(run_.log());
    std::optional<Checkpoint> checkpoint = find_checkpoint();
    if (cluster_->leads()) record_options();
    History start = outline();
    start.changes_task = checkpoint && !checkpoint->provenance().has_same_task(provenance());
    monitor_ = std::make_unique<Monitor>(run_, options_, cluster_->rank(), start);
    try {
      prepare(std::exchange(checkpoint, std::nullopt));
      if (options_.enable_ssim && done_ == 0) draw_previews(0);
      const StopRequest stop;
      if (goes_on()) take_steps();
      finish();
    } catch (const std::exception& problem) {
      const auto* error = dynamic_cast<const Error*>(&problem);
      monitor_->end({error != nullptr ? error->exit_status() : 1, problem.what()});
      throw;
    }
    monitor_->end({});
  }

 private:
  [[nodiscard]] bool goes_on() const { return done_ < total_ && !stopping_.stops(); }

  void record_options() const {
    const std::string yaml = to_yaml(setup_->recorded_options());
    write_file(run_.local() / "config.yml", yaml);
    if (const std::optional<Path>& second = options_.base_output_directory)
      run_.storage().write(*second / options_.run_name / "config.yml", yaml);
  }

  std::optional<Checkpoint> find_checkpoint() {
    std::optional<Checkpoint> checkpoint =
        Checkpoint::newest(run_, *cluster_, options_.enable_single_replica_ckpt_restoring);
    if (checkpoint) {
      const Provenance& before = checkpoint->provenance();
      done_ = saved_ = before.steps;
      stopping_.resume(before, provenance().options);
      if (!goes_on()) require_same_options(before, run_.checkpoint(done_), provenance());
      checkpoint->check_resumable(provenance());
      checkpoint->report_changes(provenance());
      failed_in_a_row_ = before.failed_steps;
      log::info("Resuming {} after {} of {} steps", run_.path().string(), done_, total_);
      if (before.best && !stopping_.best())
        log::warn("Evaluation has changed, so the lowest loss so far no longer counts.");
    }
    // The checkpoint that a result came from may have been set aside just now.
    if (const std::optional<Provenance> result = Provenance::read(run_.model(), run_.storage());
        result && result->steps > done_)
      require_same_result(run_, *result, provenance());
    if (!checkpoint && cluster_->leads()) report_lost_steps(run_);
    return checkpoint;
  }

  [[nodiscard]] History outline() const {
    return {.directory = std::filesystem::current_path(),
            .version = brume_version(),
            .model = setup_->describe_model(),
            .hardware = engine_->describe(),
            .data = setup_->source.value().describe(),
            .samples = provenance().samples,
            .batch = setup_->global_batch,
            .host_count = cluster_->count(),
            .trained_weights = setup_->trained_weights(),
            .total_steps = total_,
            .steps_done = done_};
  }

  void prepare(const std::optional<Checkpoint>& checkpoint) {
    enter_phase("opening the data");
    if (goes_on()) {
      const std::set<Extent> buckets =
          batches_.open(done_, total_, checkpoint ? checkpoint->provenance().data_position : "");
      setup_->compile(buckets, batches_.keeps_encoders());
      setup_->require_room();
    } else {  // only previews are left to draw
      stream_denoiser_if_crowded(*engine_, *setup_->family, setup_->room());
    }
    saver_ = std::make_unique<Saver>(run_, *cluster_, *engine_, *setup_->family,
                                     [this] { return setup_->spare_memory(); });
    setup_->encode_samples(goes_on());
    peak_rates_ = setup_->load_weights(checkpoint);

    const History run = outline();
    log::info("{}: {:.1f} million weights train, on {} in batches of {} ({})", run.model,
              static_cast<double>(run.trained_weights) / 1e6, run.data, run.batch, run.hardware);
    monitor_->start_metrics(setup_->recorded_options());
    for (const Overlap& overlap : setup_->data.overlaps) monitor_->add_overlap(overlap);
  }

  // The next step's, with its program. If any host cannot get its part, or a stream brings a bucket that is
  // too large, all save first: the weights are sound.
  std::vector<Batch> next_passes(const std::function<bool()>& devices_are_busy,
                                 const std::function<void()>& catch_up) {
    enter_phase(std::format("reading the samples of step {}", done_));
    const std::string position = batches_.position();
    std::vector<Batch> passes;
    std::exception_ptr problem;
    const auto all_succeed = [&](const auto& work) {
      try {
        work();
      } catch (...) {
        problem = std::current_exception();
      }
      return all_hosts(*cluster_, !problem);
    };
    const auto compile_bucket = [&] {
      programs_.gradients(passes.front().bucket);
      programs_.require_room();
    };
    if (all_succeed([&] { passes = batches_.next(devices_are_busy); }) && all_succeed(compile_bucket))
      return passes;
    catch_up();
    save_before_stopping(position);
    log::info("Stopped after {} of {} steps. Once that is mended, the same command continues.", done_,
              total_);
    if (problem) std::rethrow_exception(problem);
    cluster_->barrier();  // which that host's error ends
    std::unreachable();
  }

  void look_at_samples(const Batch& batch) {
    constexpr Index kMostCompared = 50'000;
    monitor_->add_samples(done_, batch.items);
    for (const Item& item : batch.items) {
      if (!setup_->evaluation || item.is_padding() || compared_++ >= kMostCompared) continue;
      if (const std::optional<std::string> original = setup_->evaluation->original_of(item))
        monitor_->add_overlap({item.source, *original});
    }
  }

  // Hands the next step to the devices, and waits for them only to write a dump.
  StartedStep start_step(const std::vector<Batch>& passes) {
    enter_phase(std::format("step {}", done_));
    StartedStep step{.number = done_};
    TrainStep& gradients = programs_.gradients(passes.front().bucket);
    const HostShare share = engine_->share();
    StepDump dump(*cluster_, share);
    for (const Batch& batch : passes) {
      look_at_samples(batch);
      const NoisedBatch noised = setup_->noise(batch, done_);
      const Pass pass{&batch == &passes.front(), &batch == &passes.back(), options_.dump_dir.has_value()};
      const Readings results = gradients(noised, batch.conditioning, pass);
      step.add_pass(batch.items, noised, results.at("errors"), share);
      if (options_.dump_dir) dump.add(batch, batches_.encoder_inputs(batch), noised, wait_for(results));
    }
    std::vector<double> rates = peak_rates_;
    for (double& rate : rates) rate *= learning_rate_factor(options_, done_, total_);
    step.learning_rate = rates.front();
    step.loss = engine_->start_reading(Optimizer::kLoss);
    saver_->make_room();
    step.gradient_norm = optimizer().update(rates);
    // MaxDiffusion records it for video, whose long steps do not feel another pass over the gradients.
    if (programs_.layout().clips()) step.largest_gradient = optimizer().largest_gradient();
    step.found_rate = optimizer().found_rate();
    step.flops_per_device = gradients.flops() * static_cast<double>(passes.size()) /
                            static_cast<double>(engine_->mesh().devices());
    if (options_.dump_dir) dump.write(run_.storage(), *options_.dump_dir, done_);
    ++done_;
    return step;
  }

  // The devices stay a step ahead of the record, except where the run pauses.
  void take_steps() {
    StepRecord record(*monitor_, *engine_, options_, done_, total_, failed_in_a_row_);
    Profiler profiler(*engine_, run_, options_, cluster_->rank(), done_, total_);
    saved_at_ = Clock::now();
    std::optional<StartedStep> unrecorded;
    const auto devices_are_busy = [&] { return unrecorded && !unrecorded->gradient_norm.has_arrived(); };
    const auto catch_up = [&] {
      if (!unrecorded) return;
      const StartedStep step = *std::exchange(unrecorded, std::nullopt);
      record.add(step, [&] {
        return step.number + 1 == done_ && record.failed_in_a_row() == 0 ? evaluate_if_due() : Scalars{};
      });
      failed_in_a_row_ = record.failed_in_a_row();
      if (failed_in_a_row_ > 0) end_if_diverged(step.number);
    };
    while (goes_on()) {
      if (profiler.turns_at(done_)) profiler.turn(done_);
      const Clock::time_point started = Clock::now();
      const TimeSpent spent = time_spent();
      StartedStep step = start_step(next_passes(devices_are_busy, catch_up));
      step.started = started;
      step.spent = time_spent() - spent;
      catch_up();
      unrecorded = step;
      const auto [signal, saves] = agree(*cluster_, {StopRequest::signal(), checkpoint_is_due()});
      const bool pauses = signal != 0 || saves || profiler.turns_at(done_) || is_due(options_.sample_every) ||
                          is_due(options_.eval_every);
      if (pauses || done_ == total_ || step.gradient_norm.has_arrived()) catch_up();

      if (signal != 0) {
        save_before_stopping(batches_.position());
        profiler.finish(done_);
        throw StoppedError(
            signal,
            std::format("Stopped after {} of {} steps. Run the same command to continue.", done_, total_));
      }
      const bool is_sound = goes_on() && failed_in_a_row_ == 0;
      if (is_sound && setup_->previews &&
          (is_due(options_.sample_every) ||
           (is_due(options_.eval_every) && options_.enable_generate_video_for_eval)))
        with_result_weights("drawing previews", [&] { draw_previews(done_); });
      if (stopping_.is_best(done_) || (is_sound && saves))
        save_checkpoint(batches_.position(), Occasion::Planned);
    }
    profiler.finish(done_);
  }

  void draw_previews(Index steps_done) {
    if (!setup_->previews) return;
    optimizer().release_gradients();
    // No preview is worth the run. Hosts that draw together must all go on, or all give up.
    const auto survives = [&](const std::function<void()>& work) {
      Problems problems;
      const bool has_worked = problems.attempt("previews", work);
      if (!has_worked)
        log::warn("The previews after {} steps are missing. {}", steps_done, problems.all().front().message);
      return engine_->share().in_one_program ? all_hosts(*cluster_, has_worked) : has_worked;
    };
    setup_->previews->draw(run_, *monitor_, steps_done, survives);
  }

  [[nodiscard]] bool is_due(std::optional<Index> every) const { return every && done_ % *every == 0; }

  void with_result_weights(const std::string& phase, const std::function<void()>& work) {
    enter_phase(phase);
    if (options_.ema_decay) saver_->make_room();
    optimizer().swap_averages();
    work();
    optimizer().swap_averages();
  }

  // The last step's weights must be weighed against the best.
  Scalars evaluate_if_due() {
    if (!is_due(options_.eval_every) && (done_ < total_ || !options_.early_stopping_patience)) return {};
    Scalars scalars{{kEvaluationLoss, 0}};
    if (setup_->evaluation)
      with_result_weights("evaluating", [&] { scalars = setup_->evaluation.value().run(); });
    double loss = scalars.at(kEvaluationLoss);
    cluster_->broadcast(std::as_writable_bytes(std::span(&loss, 1)));
    stopping_.add(loss, done_);
    log::info("Evaluation loss after {} steps: {:.5f}", done_, loss);
    if (stopping_.stops())
      log::info("Stopping early: it has not fallen in {} evaluations.", stopping_.best()->evaluations_since);
    return scalars;
  }

  void end_if_diverged(Index failed_step) {
    const Index in_a_row = failed_in_a_row_;
    if (in_a_row < kMostFailedSteps && failed_step + 1 < total_) return;
    if (in_a_row == 1) save_before_stopping(batches_.position());
    fail<DivergedError>(
        "Training diverged, so no model was written. Lower learning_rate and choose another run_name.{}",
        in_a_row == 1 ? " If only the last batch was at fault, the same command writes the model as it is."
                      : "");
  }

  [[nodiscard]] Optimizer& optimizer() { return programs_.optimizer(); }

  [[nodiscard]] Provenance provenance() const {
    Provenance now = setup_->provenance();
    now.steps = done_;
    now.best = stopping_.best();
    now.failed_steps = failed_in_a_row_;
    return now;
  }

  [[nodiscard]] bool checkpoint_is_due() const {
    if (options_.checkpoint_every) return saves_after(options_, done_);
    return Clock::now() - saved_at_ >=
           std::chrono::duration<double, std::ratio<60>>(options_.checkpoint_minutes);
  }

  enum class Occasion : std::uint8_t { Planned, Interruption };

  void save_checkpoint(const std::string& data_position, Occasion occasion) {
    if (saved_ == done_) return;
    Provenance now = provenance();
    now.data_position = data_position;
    now.options.save_optimizer = keeps_optimizer(options_) || occasion == Occasion::Interruption;
    saver_->start_checkpoint(now, checkpoint_buffers(optimizer(), now.options.save_optimizer));
    saved_ = done_;
    saved_at_ = Clock::now();
  }

  void save_before_stopping(const std::string& data_position) {
    save_checkpoint(data_position, Occasion::Interruption);
    saver_->wait();
  }

  void load_best_weights() {
    const Index steps = stopping_.best()->steps;
    try {
      Checkpoint(run_.checkpoint(steps), run_.storage()).load_result(*engine_, *setup_->family);
      log::info("The result is from step {}, whose evaluation loss was the lowest.", steps);
    } catch (const DamageError& problem) {
      log::warn("{} It had the lowest evaluation loss, but the result must be the last step's.",
                problem.what());
      stopping_.forget();
    }
  }

  void finish() {
    if (saves_at_end(options_, done_)) save_checkpoint(batches_.position(), Occasion::Planned);
    saver_->wait();
    optimizer().finish();
    if (stopping_.best() && !stopping_.is_best(done_)) load_best_weights();
    const Index steps = stopping_.best() ? stopping_.best()->steps : done_;
    if (options_.save_model) saver_->save_result(provenance(), steps);
    enter_phase("drawing previews");
    draw_previews(steps);
  }

  Cluster* cluster_;
  RunFolder& run_;
  Engine* engine_;
  TrainingSetup* setup_;
  const Options& options_;
  TrainingPrograms& programs_;
  Batches& batches_;
  EarlyStopping stopping_{options_};
  std::unique_ptr<Monitor> monitor_;
  std::unique_ptr<Saver> saver_;

  std::vector<double> peak_rates_;  // of the models that train
  Index total_;
  Index compared_ = 0;  // samples, with the evaluation set
  Index done_ = 0;      // steps handed to the devices
  Index saved_ = 0;     // steps in the newest checkpoint
  Index failed_in_a_row_ = 0;
  Clock::time_point saved_at_;
};

}  // namespace

void train(const Options& options) {
  run_in_cluster(options, hosts_sum(options), [&](Cluster& cluster) {
    if (!cluster.leads()) log::be_quiet();
    const auto compiled = mirror_compile_cache(options);
    Problems problems;
    Site site(options, cluster, problems);
    const ShownBuffers shown(*site.engine, cluster.rank());
    Trainer(site, *set_up_training(options, site, problems)).run();
  });
}

}  // namespace brume
