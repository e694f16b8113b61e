#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/log.h"
#include "base/progress.h"
#include "diffusion/train_step.h"
#include "jobs/checkpoint.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"
#include "jobs/learning_rate.h"
#include "jobs/metrics.h"
#include "jobs/previews.h"
#include "jobs/step_dump.h"
#include "jobs/stop_request.h"

namespace brume {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kBetweenCheckpoints = std::chrono::minutes(30);
constexpr Index kMostFailedSteps = 5;  // in a row

ObjectiveOptions objective_options(const Options& options) {
  const auto& bias = options.timestep_bias;
  return {.seed = static_cast<std::uint64_t>(options.seed),
          .timestep_bias = {static_cast<TimestepBias::Strategy>(bias.strategy), bias.multiplier, bias.begin,
                            bias.end, bias.portion},
          .noise_offset = options.noise_offset,
          .snr_gamma = options.snr_gamma.value_or(-1)};
}

OptimizerSettings optimizer_settings(const Options& options) {
  return {.beta1 = options.adam_b1,
          .beta2 = options.adam_b2,
          .epsilon = options.adam_eps,
          .weight_decay = options.adam_weight_decay,
          .max_grad_norm = options.max_grad_norm > 0 ? std::optional(options.max_grad_norm) : std::nullopt,
          .ema_decay = options.ema_decay,
          .accumulates = options.gradient_accumulation_steps > 1,
          .seed = static_cast<std::uint64_t>(options.seed)};
}

void warn_of_long_captions(const TrainingData& data, const Family& family) {
  std::vector<Index> cut;
  for (Index i = 0; i < data.size(); ++i)
    if (family.truncates(data.dataset().sample(i).caption)) cut.push_back(i);
  if (cut.empty()) return;
  log::warn(
      "Some captions are too long for the text encoder, which sees only their start: {} in all, starting "
      "with that of {}.",
      cut.size(), data.dataset().sample(cut.front()).source);
}

class Trainer {
 public:
  // Finds all that is wrong with the options and the files, and writes nothing.
  explicit Trainer(const Options& options)
      : options_(options),
        run_(options),
        engine_(make_engine(options)),
        data_(options),
        family_(open_family(open_pretrained(options), options, Purpose::Training)),
        objective_(NoiseSchedule(family_->scheduler()), objective_options(options)) {
    std::ignore = family_->latent_shape(options.resolution, options.resolution, "resolution");
    if (Previews::wanted(options)) previews_.emplace(*engine_, *family_, options);
    for (const Component& component : family_->components()) component.check();
    warn_of_long_captions(data_, *family_);
  }

  void run() {
    run_.claim();
    if (options_.dump_dir) check_writable(*options_.dump_dir / "step-0.json");
    log::also_to(run_.path() / "logs/host-0.log");
    const std::optional<Checkpoint> checkpoint = Checkpoint::newest(run_);
    if (checkpoint) done_ = saved_ = checkpoint->provenance().steps;
    if (is_finished(checkpoint)) {
      log::info("{} is finished. Raise max_train_steps to train it further.", run_.path().string());
      return;
    }
    if (checkpoint) {
      checkpoint->check_resumable(options_, data_.size());
      log::info("Resuming {} after {} of {} steps", run_.path().string(), done_, total_);
    }
    prepare_batches();
    prepare_optimizer(checkpoint);
    write_file(run_.path() / "config.yml", to_yaml(options_));
    if (done_ < total_) take_steps();
    finish();
  }

 private:
  // Whether the result is there already. An InputError keeps work that this command would not make again from
  // being replaced, or from passing for the result of other options.
  [[nodiscard]] bool is_finished(const std::optional<Checkpoint>& checkpoint) const {
    const auto require_same_options = [&](const Provenance& work, const Path& folder) {
      const std::vector<std::string> changes = work.changes(options_);
      if (changes.empty()) return;
      fail<InputError>(
          "{} holds {} steps of training with other options: {}. Choose another run_name to start afresh.",
          folder.string(), work.steps, changes.front());
    };
    if (checkpoint && done_ >= total_) require_same_options(checkpoint->provenance(), run_.checkpoint(done_));
    const std::optional<Provenance> result = Provenance::read(run_.model());
    if (result && result->steps > done_) require_same_options(*result, run_.model());
    return result && result->steps >= std::max(done_, total_);
  }

  void load_frozen(std::initializer_list<Role> roles) {
    for (const Component& component : family_->components())
      if (!component.trains() && std::ranges::contains(roles, component.role))
        component.load(*engine_, options_.seed);
  }

  // Before the denoiser is loaded, so that the encoders of a cached run are gone by then.
  void prepare_batches() {
    const BatchRequest request{
        options_, data_, *family_, *engine_, done_ * global_batch_, std::max(done_, total_) * global_batch_};
    const bool cached = options_.cache_latents_text_encoder_outputs;
    if (cached && options_.dataset_type == Options::DatasetType::Synthetic) {
      batches_ = synthetic_batches(request);
    } else {
      load_frozen(
          {Role::TextEncoder, Role::ImageEncoder, Role::ImageDecoder});  // the last only to check its values
      batches_ = cached ? cached_batches(request, run_.path()) : live_batches(request);
    }
    for (const Component& component : family_->components())
      if (cached || component.role == Role::ImageDecoder) component.parameters.release(*engine_);
    if (previews_) load_frozen({Role::TextEncoder, Role::ImageDecoder});
  }

  void prepare_optimizer(const std::optional<Checkpoint>& checkpoint) {
    std::vector<const Parameters*> models;
    Index count = 0;
    for (const Component& component : family_->components()) {
      if (!component.trains()) continue;
      component.load(*engine_, options_.seed);
      models.push_back(&component.parameters);
      peak_rates_.push_back(component.role == Role::Denoiser ? options_.learning_rate
                                                             : options_.text_encoder_learning_rate);
      count += component.parameters.count();
    }
    optimizer_.emplace(*engine_, models, optimizer_settings(options_));
    if (checkpoint) checkpoint->restore(*engine_, optimizer_->state());
    log::info("{} from {}: {:.1f} million weights train, on {} samples in batches of {} ({})",
              family_->describe(), options_.pretrained_model_name_or_path, static_cast<double>(count) / 1e6,
              data_.size(), global_batch_, engine_->describe());
  }

  [[nodiscard]] NamedTensors predict(const NamedTensors& inputs) const {
    const bool encodes = options_.train_text_encoder;
    NamedTensors results = encodes ? family_->encode_text(inputs) : NamedTensors{};
    const Tensor prediction =
        family_->denoise(inputs.at("noisy_latents"), inputs.at("timesteps"), encodes ? results : inputs);
    results["prediction"] = prediction;
    return results;
  }

  // Returns the step's scalars.
  std::map<std::string, double> take_step(TrainStep& gradients) {
    const auto started = Clock::now();
    double loss = 0;
    StepDump dump;
    for (Index first = 0; first < global_batch_; first += options_.per_device_batch_size) {
      const Batch batch = batches_->next();
      const Array latents = batch.latents(options_.seed, done_, first);
      const NoisedBatch noised = objective_(latents, done_, first);
      const Arrays results = gradients(noised, batch.conditioning, first == 0);
      loss += results.at("loss").values<float>()[0];
      if (options_.dump_dir) dump.add(batch, latents, noised, results);
    }
    std::vector<double> rates = peak_rates_;
    for (double& rate : rates) rate *= learning_rate_factor(options_, done_, total_);
    const double norm = optimizer_->update(rates);
    const double seconds = std::chrono::duration<double>(Clock::now() - started).count();
    const double teraflops =
        gradients.flops() * static_cast<double>(options_.gradient_accumulation_steps) / 1e12;
    if (options_.dump_dir) dump.write(*options_.dump_dir, done_);
    return {{"learning/loss", loss},
            {"learning/grad_norm", norm},
            {"learning/current_learning_rate", rates.front()},
            {"perf/step_time_seconds", seconds},
            {"perf/per_device_tflops", teraflops},
            {"perf/per_device_tflops_per_sec", teraflops / seconds}};
  }

  void take_steps() {
    const StopRequest stop;
    TrainStep gradients(
        *engine_, *optimizer_, [this](const NamedTensors& inputs) { return predict(inputs); },
        options_.gradient_accumulation_steps);
    MetricsFile metrics(run_.path() / "metrics.jsonl", done_);
    Progress progress("Training", total_, done_);
    saved_at_ = Clock::now();
    for (Index failed = 0; done_ < total_;) {
      const auto scalars = take_step(gradients);
      metrics.add(done_, scalars);
      const double loss = scalars.at("learning/loss");
      if (done_ % options_.log_period == 0)
        log::info("completed step: {}, seconds: {:.3f}, TFLOP/s/device: {:.3f}, loss: {:.3f}", done_,
                  scalars.at("perf/step_time_seconds"), scalars.at("perf/per_device_tflops_per_sec"), loss);
      failed = std::isfinite(scalars.at("learning/grad_norm")) ? 0 : failed + 1;
      progress.update(++done_, std::format("loss {:.4f}", loss));
      if (failed > 0) report_failed_step(failed);

      if (const int signal = StopRequest::signal()) {
        save_checkpoint();
        throw StoppedError(
            signal,
            std::format("Stopped after {} of {} steps. Run the same command to continue.", done_, total_));
      }
      if (done_ == total_ || failed > 0) continue;
      if (checkpoint_is_due()) save_checkpoint();
      if (options_.sample_every && done_ % *options_.sample_every == 0) previews_->draw(run_, done_);
    }
  }

  void report_failed_step(Index in_a_row) {
    log::warn("Step {} has gradients that are not finite, so it changed nothing.", done_ - 1);
    if (in_a_row < kMostFailedSteps && done_ < total_) return;
    if (in_a_row == 1) save_checkpoint();
    fail<DivergedError>(
        "Training diverged, so no model was written. Lower learning_rate and choose another run_name.{}",
        in_a_row == 1 ? " If only the last batch was at fault, the same command writes the model as it is."
                      : "");
  }

  [[nodiscard]] bool checkpoint_is_due() const {
    const std::optional<Index> every = options_.checkpoint_every;
    return every ? *every > 0 && done_ % *every == 0 : Clock::now() - saved_at_ >= kBetweenCheckpoints;
  }

  void save_checkpoint() {
    if (saved_ == done_) return;
    Checkpoint::save(run_, {done_, data_.size(), options_}, *engine_, optimizer_->state());
    saved_ = done_;
    saved_at_ = Clock::now();
  }

  void finish() {
    const bool final_wanted = options_.checkpoint_every != -1 || options_.given("save_final_checkpoint");
    const bool on_schedule = options_.checkpoint_every && checkpoint_is_due();
    if ((options_.save_final_checkpoint && final_wanted) || on_schedule) save_checkpoint();
    optimizer_->finish();
    if (options_.save_model) {
      write_folder(run_.model(), [&](const Path& folder) {
        family_->save(*engine_, folder);
        Provenance{done_, data_.size(), options_}.write(folder);
      });
      log::info("Saved {}", run_.model().string());
    }
    if (previews_) previews_->draw(run_, done_);
  }

  const Options& options_;
  RunFolder run_;
  std::unique_ptr<Engine> engine_;
  TrainingData data_;
  std::unique_ptr<Family> family_;
  Objective objective_;
  std::optional<Previews> previews_;
  std::unique_ptr<BatchSource> batches_;
  std::optional<Optimizer> optimizer_;
  std::vector<double> peak_rates_;  // of the models that train

  Index global_batch_ = options_.per_device_batch_size * options_.gradient_accumulation_steps;
  Index total_ = options_.max_train_steps.value_or(
      ceil_div(options_.num_train_epochs.value_or(0) * data_.size(), global_batch_));
  Index done_ = 0;
  Index saved_ = 0;  // steps in the newest checkpoint
  Clock::time_point saved_at_;
};

}  // namespace

void train(const Options& options) { Trainer(options).run(); }

}  // namespace brume
