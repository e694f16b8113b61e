#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "base/phase.h"
#include "base/quiet.h"
#include "engine/memory.h"
#include "jobs/agreement.h"
#include "jobs/checkpoint.h"
#include "jobs/class_images.h"
#include "jobs/disk_room.h"
#include "jobs/earlier_work.h"
#include "jobs/early_stopping.h"
#include "jobs/evaluation.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"
#include "jobs/learning_rate.h"
#include "jobs/previews.h"
#include "jobs/saver.h"
#include "jobs/status_signal.h"
#include "jobs/step_dump.h"
#include "jobs/step_record.h"
#include "jobs/stop_request.h"
#include "jobs/training_programs.h"

namespace brume {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Index kMostFailedSteps = 5;  // in a row

ObjectiveOptions objective_options(const Options& options, const Family& family) {
  const auto& bias = options.timestep_bias;
  const auto as_objectives = [](auto sampling) { return static_cast<TimestepSampling>(sampling); };
  ObjectiveOptions objective{.seed = static_cast<std::uint64_t>(options.seed),
                             .timestep_bias = {static_cast<TimestepBias::Strategy>(bias.strategy),
                                               bias.multiplier, bias.begin, bias.end, bias.portion},
                             .noise_offset = options.noise_offset,
                             .snr_gamma = options.snr_gamma.value_or(-1),
                             .timestep_sampling = options.timestep_sampling.transform(as_objectives)};
  family.adapt(objective);
  return objective;
}

// Every host has one, and they make the same calls of the cluster and the engine.
class Trainer {
 public:
  // Finds all that is wrong with the options and the files, and writes nothing.
  Trainer(const Options& options, Cluster& cluster)
      : cluster_(&cluster),
        run_(options),
        engine_(make_engine(options, &cluster)),
        shown_(*engine_, cluster.rank()),
        options_(with_share_of_data(options, cluster, engine_->share())),
        family_(open_family(open_pretrained(options_), options_, Purpose::Training)),
        objective_(read_schedule(family_->scheduler()), objective_options(options_, *family_)),
        programs_(*engine_, *family_, options_),
        source_(options_, [this] { return programs_.layout().clips(); }),
        batches_(source_, engine_->local(), *family_, programs_.layout(), options_, programs_.own_rows()) {
    require_same_data(cluster, source_, options_);
    // Where each host has the whole model, the first can do these alone.
    if (cluster.leads() || engine_->share().in_one_program) {
      if (options_.eval_every)
        evaluation_.emplace(*engine_, *family_, objective_, options_, programs_.batch_size());
      if (Previews::wanted(options_)) previews_.emplace(*engine_, *family_, options_);
    }
    for (const Component& component : family_->components()) component.check();
    if (options_.trains_lora() && options_.learning_rate <= Options{}.learning_rate)
      log::warn("learning_rate is {:g}, which suits full training. A LoRA usually needs about 1e-4.",
                options_.learning_rate);
  }

  void run() {
    if (least_of_hosts(*cluster_, cluster_->leads() && is_finished(run_, provenance(), total_) ? 0 : 1) == 0)
      return;
    if (cluster_->leads()) check_before_claiming(run_, provenance());
    run_.claim(*cluster_);
    if (options_.dump_dir && cluster_->leads())
      source_.storage.check_writable(*options_.dump_dir / "step-0.json");
    log::also_to(run_.log());
    prepare();
    if (cluster_->leads()) write_file(run_.local() / "config.yml", to_yaml(recorded_options()));
    if (options_.enable_ssim && done_ == 0 && previews_) previews_->draw(run_, 0);
    const StopRequest stop;
    if (goes_on()) take_steps();
    finish();
  }

 private:
  [[nodiscard]] bool goes_on() const { return done_ < total_ && !stopping_.stops(); }

  void prepare() {
    const std::optional<Checkpoint> checkpoint =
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
      require_same_options(*result, run_.model(), provenance());
    const bool fetches = is_remote(run_.path().native()) && !options_.enable_single_replica_ckpt_restoring;
    if (goes_on() && (cluster_->leads() || fetches))
      require_disk_room(run_, *family_, optimizer().state(), done_, total_);
    enter_phase("opening the data");
    if (goes_on()) {
      compile(batches_.open(done_, total_, checkpoint ? checkpoint->provenance().data_position : ""));
    } else {  // only previews are left to draw
      stream_denoiser_if_crowded(*engine_, *family_, room());
    }
    saver_.emplace(run_, *cluster_, *engine_, *family_, [this] { return spare_memory(); });
    prepare_batches();
    prepare_optimizer(checkpoint);
  }

  [[nodiscard]] Index room() const {
    return least_of_hosts(*cluster_, device_room(*engine_, options_, cluster_->count_on_machine()));
  }

  void compile(const std::set<Extent>& buckets) {
    programs_.compile(buckets, {batches_.keeps_encoders(), Previews::wanted(options_)}, room());
    programs_.require_room();
    if (const Index lack = -spare_memory(); lack > 0)
      fail<InputError>(
          "Out of memory: the host lacks {} for the weights that are streamed from it. Give it more, or set "
          "frozen_weights_dtype=int8, or with several devices ici_fsdp_parallelism=-1.",
          describe_bytes(2 * lack));
  }

  // The bytes of the host's memory that are left for checkpoints on their way to the disk.
  [[nodiscard]] Index spare_memory() const {
    const Index devices = engine_->mesh().devices();
    if (!engine_->memory().capacity) return (programs_.room() - total_bytes(programs_.need())) * devices;
    const Index streamed = streamed_bytes(*engine_, *family_) * devices / cluster_->count();
    return (host_room(cluster_->count_on_machine()) - streamed) / 2;
  }

  // Before the denoiser is loaded, so that the encoders of a cached run are gone by then.
  void prepare_batches() {
    if (goes_on() && options_.class_prompt) {
      enter_phase("drawing class pictures");
      const Path folder =
          cluster_->leads() ? complete_class_images(engine_->local(), *family_, options_) : "";
      batches_.use_class_pictures(cluster_->gather(folder).front());
    }
    source_.report_skipped();
    if (options_.dataset_type != Options::DatasetType::Synthetic) {  // only to check its values
      load_frozen(*engine_, *family_, {Role::ImageDecoder});
      release_frozen(*engine_, *family_, {Role::ImageDecoder});
    }
    if (previews_) batches_.encoder().load(Role::TextEncoder);
    if (previews_ && previews_->continues_picture()) batches_.encoder().load(Role::ImageEncoder);
    enter_phase("encoding samples");
    if (previews_ && !options_.train_text_encoder) previews_->encode_prompts();
    if (goes_on() && evaluation_) evaluation_->prepare(batches_.encoder());
    if (goes_on()) batches_.start();
    if (!batches_.keeps_encoders()) batches_.encoder().release();
    if (previews_) load_frozen(*engine_, *family_, {Role::ImageDecoder});
  }

  void prepare_optimizer(const std::optional<Checkpoint>& checkpoint) {
    load_frozen(*engine_, *family_, {Role::Denoiser});
    if (options_.train_text_encoder && &engine_->local() != engine_.get())  // it is a part of the step
      load_frozen(*engine_, *family_, {Role::TextEncoder});
    enter_phase("loading the weights that train");
    Index count = 0;
    for (const Component& component : family_->components()) {
      if (!component.trains()) continue;
      if (!checkpoint) component.load(*engine_, options_.seed);
      peak_rates_.push_back(component.role == Role::Denoiser ? options_.learning_rate
                                                             : options_.text_encoder_learning_rate);
      count += component.parameters.count();
    }
    checkpoint ? checkpoint->restore(optimizer(), *cluster_) : optimizer().start();
    log::info("{} from {}: {:.1f} million weights train, on {} in batches of {} ({})", family_->describe(),
              options_.pretrained_model_name_or_path, static_cast<double>(count) / 1e6, source_.describe(),
              global_batch_, engine_->describe());
  }

  // The next step's, with its program. If any host cannot get its part, or a stream brings a bucket that is
  // too large, all save first: the weights are sound.
  std::vector<Batch> next_passes(const std::function<void()>& catch_up) {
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
      return least_of_hosts(*cluster_, problem ? 0 : 1) == 1;
    };
    const auto compile_bucket = [&] {
      programs_.gradients(passes.front().bucket);
      programs_.require_room();
    };
    if (all_succeed([&] { passes = batches_.next(); }) && all_succeed(compile_bucket)) return passes;
    catch_up();
    save_checkpoint(position);
    saver_->wait();
    log::info("Stopped after {} of {} steps. Once that is mended, the same command continues.", done_,
              total_);
    if (problem) std::rethrow_exception(problem);
    cluster_->barrier();  // which that host's error ends
    std::unreachable();
  }

  // Hands the next step to the devices, and waits for them only to write a dump.
  StartedStep start_step(const std::vector<Batch>& passes, Clock::time_point started) {
    enter_phase(std::format("step {}", done_));
    StartedStep step{.number = done_, .started = started};
    TrainStep& gradients = programs_.gradients(passes.front().bucket);
    StepDump dump(*cluster_, engine_->share());
    for (const Batch& batch : passes) {
      const NoisedBatch noised = objective_(batch.latents, done_, batch.first_index);
      for (auto [weight, item] : std::views::zip(noised.loss_weights.values<float>(), batch.items)) {
        weight *= static_cast<float>(item.weight);
        if (!item.is_padding()) step.samples.push_back(item.source);
      }
      const Pass pass{&batch == &passes.front(), &batch == &passes.back(), options_.dump_dir.has_value()};
      const Readings results = gradients(noised, batch.conditioning, pass);
      if (options_.dump_dir) dump.add(batch, batches_.encoder_inputs(batch), noised, wait_for(results));
    }
    std::vector<double> rates = peak_rates_;
    for (double& rate : rates) rate *= learning_rate_factor(options_, done_, total_);
    step.learning_rate = rates.front();
    step.loss = engine_->start_reading(Optimizer::kLoss);
    saver_->make_room();
    step.gradient_norm = optimizer().update(rates);
    step.found_rate = optimizer().found_rate();
    step.flops_per_device = gradients.flops() * static_cast<double>(passes.size()) /
                            static_cast<double>(engine_->mesh().devices());
    if (options_.dump_dir) dump.write(source_.storage, *options_.dump_dir, done_);
    ++done_;
    return step;
  }

  // The devices stay a step ahead of the record, except where the run pauses.
  void take_steps() {
    StepRecord record(cluster_->leads() ? std::optional(run_.local()) : std::nullopt, done_, total_,
                      options_.log_period, failed_in_a_row_);
    saved_at_ = Clock::now();
    std::optional<StartedStep> unrecorded;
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
      const Clock::time_point started = Clock::now();
      const StartedStep step = start_step(next_passes(catch_up), started);
      catch_up();
      unrecorded = step;
      const auto [signal, saves] = agree(*cluster_, {StopRequest::signal(), checkpoint_is_due()});
      const bool pauses =
          signal != 0 || saves || is_due(options_.sample_every) || is_due(options_.eval_every);
      if (pauses || done_ == total_ || step.gradient_norm.has_arrived()) catch_up();

      if (signal != 0) {
        save_checkpoint(batches_.position());
        saver_->wait();
        throw StoppedError(
            signal,
            std::format("Stopped after {} of {} steps. Run the same command to continue.", done_, total_));
      }
      const bool is_sound = goes_on() && failed_in_a_row_ == 0;
      if (is_sound && previews_ &&
          (is_due(options_.sample_every) ||
           (is_due(options_.eval_every) && options_.enable_generate_video_for_eval)))
        with_result_weights("drawing previews", [&] { previews_->draw(run_, done_); });
      if (stopping_.is_best(done_) || (is_sound && saves)) save_checkpoint(batches_.position());
    }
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
    if (evaluation_) with_result_weights("evaluating", [&] { scalars = evaluation_->run(); });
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
    if (in_a_row == 1) {
      save_checkpoint(batches_.position());
      saver_->wait();
    }
    fail<DivergedError>(
        "Training diverged, so no model was written. Lower learning_rate and choose another run_name.{}",
        in_a_row == 1 ? " If only the last batch was at fault, the same command writes the model as it is."
                      : "");
  }

  [[nodiscard]] Optimizer& optimizer() { return programs_.optimizer(); }

  // Without this host's place among the others.
  [[nodiscard]] Options recorded_options() const {
    Options options = options_;
    if (cluster_->count() > 1) std::tie(options.data_host_count, options.data_host_index) = std::pair(1, 0);
    return options;
  }

  [[nodiscard]] Provenance provenance() const {
    Options options = recorded_options();
    // It is set for video models alone, whose height and width are a part of training.
    options.num_frames = programs_.layout().clips().transform([](ClipRule clips) { return clips.longest; });
    return {.steps = done_,
            .samples = source_.size(),
            .batch = global_batch_,
            .options = options,
            .best = stopping_.best(),
            .failed_steps = failed_in_a_row_};
  }

  [[nodiscard]] bool checkpoint_is_due() const {
    if (const std::optional<Index> every = options_.checkpoint_every)
      return *every > 0 && done_ % *every == 0;
    return Clock::now() - saved_at_ >=
           std::chrono::duration<double, std::ratio<60>>(options_.checkpoint_minutes);
  }

  void save_checkpoint(const std::string& data_position) {
    if (saved_ == done_) return;
    Provenance now = provenance();
    now.data_position = data_position;
    saver_->start_checkpoint(now, optimizer().state());
    saved_ = done_;
    saved_at_ = Clock::now();
  }

  void load_best_weights() {
    const Index steps = stopping_.best()->steps;
    try {
      Checkpoint(run_.checkpoint(steps), run_.storage()).load_result(*engine_, *family_);
      log::info("The result is from step {}, whose evaluation loss was the lowest.", steps);
    } catch (const DamageError& problem) {
      log::warn("{} It had the lowest evaluation loss, but the result must be the last step's.",
                problem.what());
      stopping_.forget();
    }
  }

  void finish() {
    if (saves_at_end(options_, done_)) save_checkpoint(batches_.position());
    saver_->wait();
    optimizer().finish();
    if (stopping_.best() && !stopping_.is_best(done_)) load_best_weights();
    const Index steps = stopping_.best() ? stopping_.best()->steps : done_;
    if (options_.save_model) saver_->save_result(provenance(), steps);
    enter_phase("drawing previews");
    if (previews_) previews_->draw(run_, steps);
  }

  Cluster* cluster_;
  RunFolder run_;
  std::unique_ptr<Engine> engine_;
  ShownBuffers shown_;
  Options options_;
  std::unique_ptr<Family> family_;
  Objective objective_;
  TrainingPrograms programs_;
  Source source_;
  Batches batches_;
  std::optional<Evaluation> evaluation_;
  EarlyStopping stopping_{options_};
  std::optional<Previews> previews_;
  std::optional<Saver> saver_;

  std::vector<double> peak_rates_;  // of the models that train

  Index global_batch_ =
      programs_.own_rows() * options_.gradient_accumulation_steps * options_.data_host_count;
  Index total_ = options_.max_train_steps ? *options_.max_train_steps
                                          : batches_.steps_in(options_.num_train_epochs.value());
  Index done_ = 0;   // steps handed to the devices
  Index saved_ = 0;  // steps in the newest checkpoint
  Index failed_in_a_row_ = 0;
  Clock::time_point saved_at_;
};

}  // namespace

void train(const Options& options) {
  run_in_cluster(options, hosts_sum(options), [&](Cluster& cluster) {
    if (!cluster.leads()) log::be_quiet();
    const auto compiled = mirror_compile_cache(options);
    Trainer(options, cluster).run();
  });
}

}  // namespace brume
