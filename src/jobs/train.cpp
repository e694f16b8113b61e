#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "jobs/checkpoint.h"
#include "jobs/class_images.h"
#include "jobs/early_stopping.h"
#include "jobs/evaluation.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"
#include "jobs/learning_rate.h"
#include "jobs/previews.h"
#include "jobs/step_dump.h"
#include "jobs/step_record.h"
#include "jobs/stop_request.h"
#include "jobs/training_programs.h"

namespace brume {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kBetweenCheckpoints = std::chrono::minutes(30);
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

class Trainer {
 public:
  // Finds all that is wrong with the options and the files, and writes nothing.
  explicit Trainer(const Options& options)
      : options_(options),
        run_(options),
        engine_(make_engine(options)),
        family_(open_family(open_pretrained(options), options, Purpose::Training)),
        objective_(read_schedule(family_->scheduler()), objective_options(options, *family_)),
        programs_(*engine_, *family_, options),
        source_(options, [this] { return programs_.layout().clips(); }),
        batches_(source_, *engine_, *family_, programs_.layout(), options, programs_.batch_size()) {
    if (options.eval_every)
      evaluation_.emplace(*engine_, *family_, objective_, options, programs_.batch_size());
    if (Previews::wanted(options)) previews_.emplace(*engine_, *family_, options);
    for (const Component& component : family_->components()) component.check();
    if (options.data_host_count > 1)
      log::warn(
          "This process trains on its share of the data alone. It exchanges no gradients with the others.");
    if (options.trains_lora() && options.learning_rate <= Options{}.learning_rate)
      log::warn("learning_rate is {:g}, which suits full training. A LoRA usually needs about 1e-4.",
                options.learning_rate);
  }

  void run() {
    run_.claim();
    if (options_.dump_dir) source_.storage.check_writable(*options_.dump_dir / "step-0.json");
    log::also_to(run_.local() / "logs/host-0.log");
    const std::optional<Checkpoint> checkpoint = Checkpoint::newest(run_);
    if (checkpoint) {
      done_ = saved_ = checkpoint->provenance().steps;
      stopping_.resume(checkpoint->provenance(), provenance().options);
    }
    if (has_stopped_early()) {
      log::info("{} has stopped early. Raise early_stopping_patience to train it further.",
                run_.path().string());
      return;
    }
    if (is_finished(checkpoint)) {
      log::info("{} is finished. Raise max_train_steps to train it further.", run_.path().string());
      return;
    }
    if (checkpoint) {
      checkpoint->check_resumable(provenance());
      log::info("Resuming {} after {} of {} steps", run_.path().string(), done_, total_);
      if (checkpoint->provenance().best && !stopping_.best())
        log::warn("Evaluation has changed, so the lowest loss so far no longer counts.");
    }
    prepare_batches(checkpoint ? checkpoint->provenance().data_position : "");
    prepare_optimizer(checkpoint);
    write_file(run_.local() / "config.yml", to_yaml(options_));
    if (options_.enable_ssim && done_ == 0) previews_->draw(run_, 0);
    if (goes_on()) take_steps();
    finish();
  }

 private:
  [[nodiscard]] bool goes_on() const { return done_ < total_ && !stopping_.stops(); }

  [[nodiscard]] bool has_stopped_early() const {
    const std::optional<Provenance> result = Provenance::read(run_.model());
    if (!result || result->steps < done_ || !result->changes(provenance()).empty()) return false;
    EarlyStopping before(options_);
    before.resume(*result, provenance().options);
    return before.stops();
  }

  // Whether the result is there already. An InputError keeps work that this command would not make again from
  // being replaced, or from passing for the result of other options.
  [[nodiscard]] bool is_finished(const std::optional<Checkpoint>& checkpoint) const {
    const auto require_same_options = [&](const Provenance& work, const Path& folder) {
      const std::vector<std::string> changes = work.changes(provenance());
      if (changes.empty()) return;
      fail<InputError>(
          "{} holds {} steps of training with other options: {}. Choose another run_name to start afresh.",
          folder.string(), work.steps, changes.front());
    };
    if (checkpoint && !goes_on()) require_same_options(checkpoint->provenance(), run_.checkpoint(done_));
    const std::optional<Provenance> result = Provenance::read(run_.model());
    if (result && result->steps > done_) require_same_options(*result, run_.model());
    return result && result->steps >= std::max(done_, total_);
  }

  // Before the denoiser is loaded, so that the encoders of a cached run are gone by then.
  void prepare_batches(const std::string& position) {
    if (goes_on()) {
      const std::set<Extent> buckets = batches_.open(done_, total_, position);
      require_room(*engine_, programs_.compile(buckets, batches_.keeps_encoders()));
      if (options_.class_prompt)
        batches_.use_class_pictures(complete_class_images(*engine_, *family_, options_));
    }
    source_.report_skipped();
    if (options_.dataset_type != Options::DatasetType::Synthetic) {  // only to check its values
      load_frozen(*engine_, *family_, {Role::ImageDecoder});
      release_frozen(*engine_, *family_, {Role::ImageDecoder});
    }
    if (previews_) batches_.encoder().load(Role::TextEncoder);
    if (previews_ && previews_->continues_picture()) batches_.encoder().load(Role::ImageEncoder);
    if (previews_ && !options_.train_text_encoder) previews_->encode_prompts();
    if (goes_on() && evaluation_) evaluation_->prepare(batches_.encoder());
    if (goes_on()) batches_.start();
    if (!batches_.keeps_encoders()) batches_.encoder().release();
    if (previews_) load_frozen(*engine_, *family_, {Role::ImageDecoder});
  }

  void prepare_optimizer(const std::optional<Checkpoint>& checkpoint) {
    load_frozen(*engine_, *family_, {Role::Denoiser});
    Index count = 0;
    for (const Component& component : family_->components()) {
      if (!component.trains()) continue;
      if (!checkpoint) component.load(*engine_, options_.seed);
      peak_rates_.push_back(component.role == Role::Denoiser ? options_.learning_rate
                                                             : options_.text_encoder_learning_rate);
      count += component.parameters.count();
    }
    checkpoint ? checkpoint->restore(optimizer()) : optimizer().start();
    log::info("{} from {}: {:.1f} million weights train, on {} in batches of {} ({})", family_->describe(),
              options_.pretrained_model_name_or_path, static_cast<double>(count) / 1e6, source_.describe(),
              global_batch_, engine_->describe());
  }

  // Hands the next step to the devices, and waits for them only to write a dump.
  StartedStep start_step(const std::vector<Batch>& passes, Clock::time_point started) {
    StartedStep step{.number = done_, .started = started};
    StepDump dump;
    for (const Batch& batch : passes) {
      const NoisedBatch noised = objective_(batch.latents, done_, batch.first_index);
      for (auto [weight, item] : std::views::zip(noised.loss_weights.values<float>(), batch.items))
        weight *= static_cast<float>(item.weight);
      const Readings results =
          programs_.gradients()(noised, batch.conditioning, {.is_first = step.results.empty()});
      step.results.push_back(results);
      if (options_.dump_dir) dump.add(batch, batches_.encoder_inputs(batch), noised, wait_for(results));
    }
    std::vector<double> rates = peak_rates_;
    for (double& rate : rates) rate *= learning_rate_factor(options_, done_, total_);
    step.learning_rate = rates.front();
    step.gradient_norm = optimizer().update(rates);
    step.flops_per_device = programs_.gradients().flops() * static_cast<double>(step.results.size()) /
                            static_cast<double>(engine_->mesh().devices());
    if (options_.dump_dir) dump.write(source_.storage, *options_.dump_dir, done_);
    ++done_;
    return step;
  }

  // The devices stay a step ahead of the record, except where the run pauses.
  void take_steps() {
    const StopRequest stop;
    StepRecord record(run_.local() / "metrics.jsonl", done_, total_, options_.log_period);
    saved_at_ = Clock::now();
    std::optional<StartedStep> unrecorded;
    const auto catch_up = [&] {
      if (!unrecorded) return;
      const StartedStep step = *std::exchange(unrecorded, std::nullopt);
      record.add(step, [&] {
        return step.number + 1 == done_ && record.failed_in_a_row() == 0 ? evaluate_if_due() : Scalars{};
      });
      if (record.failed_in_a_row() > 0) report_failed_step(step.number, record.failed_in_a_row());
    };
    while (goes_on()) {
      const Clock::time_point started = Clock::now();
      std::vector<Batch> passes;
      try {
        passes = batches_.next();
      } catch (...) {  // the weights are sound, whatever has become of the data
        catch_up();
        save_checkpoint();
        log::info("Stopped after {} of {} steps. Once the data can be read, the same command continues.",
                  done_, total_);
        throw;
      }
      const StartedStep step = start_step(passes, started);
      catch_up();
      unrecorded = step;
      const int signal = StopRequest::signal();
      const bool saves = checkpoint_is_due();
      const bool pauses =
          signal != 0 || saves || is_due(options_.sample_every) || is_due(options_.eval_every);
      if (pauses || done_ == total_ || step.gradient_norm.has_arrived()) catch_up();
      if (stopping_.is_best(done_)) save_checkpoint();

      if (signal != 0) {
        save_checkpoint();
        throw StoppedError(
            signal,
            std::format("Stopped after {} of {} steps. Run the same command to continue.", done_, total_));
      }
      if (!goes_on() || record.failed_in_a_row() > 0) continue;
      if (saves) save_checkpoint();
      if (is_due(options_.sample_every) ||
          (is_due(options_.eval_every) && options_.enable_generate_video_for_eval)) {
        optimizer().swap_averages();
        previews_->draw(run_, done_);
        optimizer().swap_averages();
      }
    }
  }

  [[nodiscard]] bool is_due(std::optional<Index> every) const { return every && done_ % *every == 0; }

  // Evaluates the weights that would be the result. The last step's must be weighed against the best.
  Scalars evaluate_if_due() {
    if (!is_due(options_.eval_every) && (done_ < total_ || !options_.early_stopping_patience)) return {};
    optimizer().swap_averages();
    Scalars scalars = evaluation_->run();
    optimizer().swap_averages();
    stopping_.add(scalars.at(kEvaluationLoss), done_);
    log::info("Evaluation loss after {} steps: {:.5f}", done_, scalars.at(kEvaluationLoss));
    if (stopping_.stops())
      log::info("Stopping early: it has not fallen in {} evaluations.", stopping_.best()->evaluations_since);
    return scalars;
  }

  void report_failed_step(Index number, Index in_a_row) {
    log::warn("Step {} has gradients that are not finite, so it changed nothing.", number);
    if (in_a_row < kMostFailedSteps && number + 1 < total_) return;
    if (in_a_row == 1) save_checkpoint();
    fail<DivergedError>(
        "Training diverged, so no model was written. Lower learning_rate and choose another run_name.{}",
        in_a_row == 1 ? " If only the last batch was at fault, the same command writes the model as it is."
                      : "");
  }

  [[nodiscard]] Optimizer& optimizer() { return programs_.optimizer(); }
  [[nodiscard]] Provenance provenance() const {
    Options options = options_;
    // It is set for video models alone, whose height and width are a part of training.
    options.num_frames = programs_.layout().clips().transform([](ClipRule clips) { return clips.longest; });
    return {.steps = done_,
            .samples = source_.size(),
            .batch = global_batch_,
            .options = options,
            .data_position = batches_.position(),
            .best = stopping_.best()};
  }

  [[nodiscard]] bool checkpoint_is_due() const {
    const std::optional<Index> every = options_.checkpoint_every;
    return every ? *every > 0 && done_ % *every == 0 : Clock::now() - saved_at_ >= kBetweenCheckpoints;
  }

  void write_own_lora(const Path& file, const Lora& lora) const {
    write_lora(file, lora, LoraLayout::Everywhere, {}, family_->shapes());
  }

  void publish_lora(const std::string& name, const Lora& lora) const {
    run_.publish(run_.path() / name, [&](const Path& file) { write_own_lora(file, lora); });
  }

  // A LoRA is small, so one from every save stays, whatever becomes of the checkpoints.
  std::optional<Lora> keep_lora(const std::string& prefix, Index steps) {
    if (!options_.trains_lora()) return std::nullopt;
    Lora lora =
        family_->trained_lora([&](const std::string& buffer) { return engine_->read(prefix + buffer); });
    publish_lora(std::format("loras/step-{}.safetensors", steps), lora);
    return lora;
  }

  void save_result(Index steps) {
    const std::optional<Lora> lora = keep_lora("", steps);
    if (lora) publish_lora(kLoraFile, *lora);
    const auto fill = [&](const Path& folder) {
      if (lora) {
        write_own_lora(folder / kLoraFile, *lora);
      } else {
        write_model_folder(
            family_->trained_model([&](const std::string& buffer) { return engine_->read(buffer); }), folder);
      }
      provenance().write(folder);
    };
    run_.publish(run_.model(), [&](const Path& folder) { write_folder(folder, fill); });
    log::info("Saved {}", (lora ? run_.path() / kLoraFile : run_.model()).string());
  }

  void save_checkpoint() {
    if (saved_ == done_) return;
    const std::optional<Lora> lora = keep_lora(result_prefix(options_), done_);
    Checkpoint::save(run_, provenance(), *engine_, optimizer().state(), [&](const Path& folder) {
      if (lora) write_own_lora(folder / kLoraFile, *lora);
    });
    saved_ = done_;
    saved_at_ = Clock::now();
  }

  void finish() {
    const bool final_wanted = options_.checkpoint_every != -1 || options_.given("save_final_checkpoint");
    const bool on_schedule = options_.checkpoint_every && checkpoint_is_due();
    if ((options_.save_final_checkpoint && final_wanted) || on_schedule) save_checkpoint();
    optimizer().finish();
    const Index steps = stopping_.best() ? stopping_.best()->steps : done_;
    if (steps != done_) {
      log::info("The result is from step {}, whose evaluation loss was the lowest.", steps);
      Checkpoint(run_.checkpoint(steps), run_.storage()).load_result(*engine_, *family_);
    }
    if (options_.save_model) save_result(steps);
    if (previews_) previews_->draw(run_, steps);
  }

  const Options& options_;
  RunFolder run_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Family> family_;
  Objective objective_;
  TrainingPrograms programs_;
  Source source_;
  Batches batches_;
  std::optional<Evaluation> evaluation_;
  EarlyStopping stopping_{options_};
  std::optional<Previews> previews_;

  std::vector<double> peak_rates_;  // of the models that train

  Index global_batch_ =
      programs_.batch_size() * options_.gradient_accumulation_steps * options_.data_host_count;
  Index total_ = options_.max_train_steps ? *options_.max_train_steps
                                          : batches_.steps_in(options_.num_train_epochs.value());
  Index done_ = 0;   // steps handed to the devices
  Index saved_ = 0;  // steps in the newest checkpoint
  Clock::time_point saved_at_;
};

}  // namespace

void train(const Options& options) {
  const auto compiled = mirror_compile_cache(options);
  Trainer(options).run();
}

}  // namespace brume
