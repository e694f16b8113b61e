#include "jobs/training_setup.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "base/phase.h"
#include "engine/memory.h"
#include "jobs/agreement.h"
#include "jobs/class_images.h"
#include "jobs/earlier_work.h"
#include "jobs/evaluation_set.h"
#include "jobs/memory_parts.h"
#include "jobs/save_policy.h"

namespace brume {
namespace {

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

void require_writable(const Storage& storage, const Path& address, std::string_view key) try {
  storage.check_writable(address);
} catch (const InputError& problem) {
  fail<InputError>("{} Or choose another {}.", problem.what(), key);
}

// What only a whole download would show is left for the set-up that follows it.
void unless_put_off(const std::function<void()>& work) try { work(); } catch (const NotDownloaded& reason) {
  log::info("{}", reason.what());
}

}  // namespace

TrainingSetup::TrainingSetup(const Options& asked, Site& site, Problems& problems, Depth depth,
                             const DownloadPlan* plan)
    : options(asked), site_(&site) {
  problems.attempt("options", [&] {
    options = with_share_of_data(asked, *site.cluster, site.engine->share());
    if (options.trains_lora() && options.learning_rate <= Options{}.learning_rate)
      log::warn("learning_rate is {:g}, which suits full training. A LoRA usually needs about 1e-4.",
                options.learning_rate);
  });
  open_model(problems);
  open_data(problems, depth);
  if (depth == Depth::Trial) return;
  if (site.cluster->leads()) check_outputs(problems, depth);
  check_room_on_disks(problems, plan);
}

void TrainingSetup::open_model(Problems& problems) {
  if (options.pretrained_model_name_or_path.empty()) return;
  problems.attempt("model", [&] {
    unless_put_off([&] { family = open_family(open_pretrained(options), options, Purpose::Training); });
  });
  if (!family) return;
  for (const Component& component : family->components())
    problems.attempt("model", [&] { unless_put_off([&] { component.check(); }); });
  problems.attempt("options", [&] {
    objective.emplace(read_schedule(family->scheduler()), objective_options(options, *family));
  });
  problems.attempt("options", [&] { programs.emplace(*site_->engine, *family, options); });
  fits_mesh = programs && site_->has_hardware && programs->check_mesh(problems);
  if (Previews::wanted(options) && site_->draws_and_evaluates())
    problems.attempt("previews", [&] { previews.emplace(*site_->engine, *family, options); });
}

void TrainingSetup::open_data(Problems& problems, Depth depth) {
  const bool has_clips =
      family ? family->frames_per_latent().has_value() : options.num_frames.value_or(1) > 1;
  if (has_clips && !programs) return;  // only the model can tell which videos will do
  problems.attempt("data", [&] {
    source.emplace(options, [this] { return programs ? programs->layout().clips() : std::nullopt; });
    source->report_skipped();
  });
  if (!programs || !objective) {
    if (options.eval_every && !has_clips)
      problems.attempt("evaluation", [&] { Source(for_evaluation(options)).report_skipped(); });
  } else if (options.eval_every && site_->draws_and_evaluates()) {
    problems.attempt("evaluation", [&] {
      evaluation.emplace(*site_->engine, *family, *objective, options, programs->batch_size());
    });
  }
  if (!programs) return;

  global_batch = programs->own_rows() * options.gradient_accumulation_steps * options.data_host_count;
  total_steps = options.max_train_steps.value_or(0);
  if (!source) return;
  problems.attempt("data", [&] {
    batches.emplace(*source, site_->engine->local(), *family, programs->layout(), options,
                    programs->own_rows());
    data = inspect_data({.training = *source,
                         .options = options,
                         .evaluation = evaluation ? &evaluation->source() : nullptr,
                         .evaluation_options = evaluation ? &evaluation->options() : nullptr,
                         .hosts = options.data_host_count,
                         .reads_streams = depth == Depth::Thorough},
                        *family, programs->layout(), problems);
    if (!options.num_train_epochs) return;
    // A stream may have to be read through to be counted, which only training has the time for.
    const bool guesses =
        depth == Depth::Thorough && source->stream && data.likely_samples > 0 &&
        *options.num_train_epochs < std::numeric_limits<Index>::max() / 2 / data.likely_samples;
    total_steps = guesses ? ceil_div(*options.num_train_epochs * data.likely_samples, global_batch)
                          : batches->steps_in(*options.num_train_epochs);
  });
}

void TrainingSetup::check_outputs(Problems& problems, Depth depth) {
  const RunFolder& run = site_->run;
  const bool remote = run.is_in_bucket();
  const bool is_readable = problems.attempt("output", [&] {
    if (const std::optional<Path> foreign = run.maxdiffusions_checkpoint())
      fail<InputError>(
          "{} is a run of MaxDiffusion, which Brume leaves as it is. To go on from its weights, choose "
          "another run_name and set pretrained_model_name_or_path={}.",
          run.path().string(), foreign->string());
    if (const std::vector<Index> steps = run.checkpoints(); !steps.empty()) saved_steps = steps.back();
  });
  if (is_readable && batches && total_steps > 0 && site_->has_hardware) {
    problems.attempt("output", [&] {
      is_finished = brume::is_finished(run, provenance(), total_steps);
      // A command that will be refused must not first take over a run in a bucket.
      if (!is_finished && (remote || depth == Depth::Thorough)) check_resumable(run, provenance());
    });
  }
  if (is_finished) return;
  if (total_steps > saved_steps)
    problems.attempt("output", [&] { warn_of_unsaved_state(options, total_steps); });
  const auto require = [&](const Path& address, std::string_view key) {
    problems.attempt("output", [&] { require_writable(run.storage(), address, key); });
  };
  if (is_readable) require(remote ? run.path() : run.path() / "checkpoints/0", "output_dir");
  if (options.base_output_directory)
    require(*options.base_output_directory / options.run_name / "config.yml", "base_output_directory");
  if (options.dump_dir) require(*options.dump_dir / "step-0.json", "dump_dir");
  if (std::error_code absent;
      options.metrics_file && !std::filesystem::is_other(*options.metrics_file, absent))
    require(*options.metrics_file, "metrics_file");
  if (options.metrics_file && absolute(*options.metrics_file).lexically_normal() ==
                                  absolute(run.path() / kMetricsFile).lexically_normal())
    problems.refuse("output",
                    std::format("metrics_file names the run's own {}. Leave it unset.", kMetricsFile));
  if (source && data.cache_bytes > 0 && depth == Depth::Thorough && options.dataset_save_location)
    require(Path(source->cache.folder()) / "entry", "dataset_save_location");
}

void TrainingSetup::check_room_on_disks(Problems& problems, const DownloadPlan* plan) {
  if (is_finished) return;
  const RunFolder& run = site_->run;
  const bool fetches = run.is_in_bucket() && !options.enable_single_replica_ckpt_restoring;
  if (programs && saved_steps < total_steps && (site_->cluster->leads() || fetches))
    problems.attempt("disk", [&] {
      disks.push_back(room_for_saves(run, *family,
                                     checkpoint_buffers(programs->optimizer(), keeps_optimizer(options)),
                                     saved_steps, total_steps));
    });
  if (source && data.cache_bytes > 0 && !is_remote(source->cache.folder()))
    disks.push_back(
        {"the cache of encodings", source->cache.folder(), 0, data.cache_bytes,
         "Set dataset_save_location to a folder with room, or cache_latents_text_encoder_outputs=false."});
  for (const auto& [name, bytes, destination] :
       plan != nullptr ? plan->downloads() : std::vector<DownloadPlan::Download>()) {
    if (destination.empty()) continue;
    disks.push_back({name, destination.parent_path(), bytes, 0,
                     "Downloads go where HF_HOME, XDG_CACHE_HOME and dataset_save_location say."});
  }
  check_disks(disks, problems);
}

Options TrainingSetup::recorded_options() const {
  Options recorded = options;
  if (site_->cluster->count() > 1)
    std::tie(recorded.data_host_count, recorded.data_host_index) = std::pair(1, 0);
  return recorded;
}

Provenance TrainingSetup::provenance() const {
  Options recorded = recorded_options();
  // It is set for video models alone, whose height and width are a part of training.
  recorded.num_frames =
      programs.value().layout().clips().transform([](ClipRule clips) { return clips.longest; });
  Provenance now{.samples = source.value().size(), .batch = global_batch, .options = recorded};
  // A folder of MaxDiffusion's checkpoints stands for its newest, which may change. So the model that was
  // opened is recorded, unless the name says as much already.
  const std::string& named = options.pretrained_model_name_or_path;
  const std::string& opened = family->pretrained().name;
  if (!named.starts_with(opened)) now.places[named] = place_of(opened);
  return now;
}

std::string TrainingSetup::describe_model() const {
  return std::format("{} from {}", family->describe(), options.pretrained_model_name_or_path);
}

Index TrainingSetup::trained_weights() const {
  Index count = 0;
  for (const Component& component : family->components())
    if (component.trains()) count += component.parameters.count();
  return count;
}

Index TrainingSetup::room() const {
  return least_of_hosts(*site_->cluster,
                        device_room(*site_->engine, options, site_->cluster->count_on_machine()));
}

void TrainingSetup::compile(const std::set<Extent>& buckets, bool keeps_encoders) {
  programs.value().compile(buckets, keeps_encoders, room());
  const Footprint& need = programs->need();
  if (!previews || total_bytes(need) > programs->room()) return;
  const Index freed =
      need.scratch + (options.gradient_accumulation_steps > 1 ? 0 : parts_of(need, *family).gradients);
  preview_memory = total_bytes(need) - freed + previews->fit(programs->layout(), freed);
}

void TrainingSetup::require_room() const {
  programs.value().require_room();
  if (preview_memory > programs->room())
    fail<InputError>(
        "Out of device memory: drawing previews needs {} on each device, which has {} for it. Give them a "
        "smaller height and width, or leave sample_every and sample_prompts unset.",
        describe_bytes(preview_memory), describe_bytes(programs->room()));
  if (const Index lack = options.compile_topology ? 0 : -spare_memory(); lack > 0)
    fail<InputError>(
        "Out of memory: the host lacks {} for the weights that are streamed from it. Give it more, or set "
        "frozen_weights_dtype=int8, or with several devices ici_fsdp_parallelism=-1.",
        describe_bytes(2 * lack));
}

Index TrainingSetup::spare_memory() const {
  const Engine& engine = *site_->engine;
  const Index devices = engine.mesh().devices();
  if (!engine.memory().capacity)
    return (programs.value().room() - std::max(total_bytes(programs->need()), preview_memory)) * devices;
  const Index streamed = streamed_bytes(engine, *family) * devices / site_->cluster->count();
  return (host_room(site_->cluster->count_on_machine()) - streamed) / 2;
}

// Before the denoiser is loaded, so that the encoders of a cached run are gone by then.
void TrainingSetup::encode_samples(bool trains) {
  Engine& engine = *site_->engine;
  SampleEncoder& encoder = batches.value().encoder();
  if (trains && options.class_prompt) {
    enter_phase("drawing class pictures");
    const Path folder =
        site_->cluster->leads() ? complete_class_images(engine.local(), *family, options) : "";
    batches->use_class_pictures(site_->cluster->gather(folder).front());
    source.value().report_skipped();
  }
  if (options.dataset_type != Options::DatasetType::Synthetic || previews) {  // only to check its values
    load_frozen(engine, *family, {Role::ImageDecoder});
    release_frozen(engine, *family, {Role::ImageDecoder});
  }
  if (previews) encoder.load(Role::TextEncoder);
  if (previews && previews->continues_picture()) encoder.load(Role::ImageEncoder);
  enter_phase("encoding samples");
  if (previews && !options.train_text_encoder) previews->encode_prompts();
  if (trains && evaluation) evaluation->prepare(encoder);
  if (trains) batches->start();
  if (!batches->keeps_encoders()) encoder.release();
  engine.release_scratch();
}

std::vector<double> TrainingSetup::load_weights(const std::optional<Checkpoint>& checkpoint) {
  Engine& engine = *site_->engine;
  load_frozen(engine, *family, {Role::Denoiser});
  if (options.train_text_encoder && &engine.local() != &engine)  // it is a part of the step
    load_frozen(engine, *family, {Role::TextEncoder});
  enter_phase("loading the weights that train");
  std::vector<double> rates;
  for (const Component& component : family->components()) {
    if (!component.trains()) continue;
    if (!checkpoint) component.load(engine, options.seed);
    rates.push_back(component.role == Role::Denoiser ? options.learning_rate
                                                     : options.text_encoder_learning_rate);
  }
  Optimizer& optimizer = programs.value().optimizer();
  checkpoint ? checkpoint->restore(optimizer, *site_->cluster) : optimizer.start();
  return rates;
}

NoisedBatch TrainingSetup::noise(const Batch& batch, Index step) const {
  NoisedBatch noised = objective.value()(batch.latents, step, batch.first_index);
  for (auto [weight, item] : std::views::zip(noised.loss_weights.values<float>(), batch.items))
    weight *= static_cast<float>(item.weight);
  return noised;
}

TrainingSetup::Trial TrainingSetup::try_step(std::span<const Batch> passes,
                                             const std::vector<double>& rates) {
  const auto started = std::chrono::steady_clock::now();
  for (const Batch& batch : passes)
    programs.value().gradients(batch.bucket)(noise(batch, 0), batch.conditioning,
                                             {&batch == &passes.front(), &batch == &passes.back(), false});
  const double loss = site_->engine->read(Optimizer::kLoss).values<float>()[0];
  const double norm = programs.value().optimizer().update(rates).get().values<float>()[0];
  return {loss, norm, std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count()};
}

std::unique_ptr<TrainingSetup> set_up_training(const Options& options, Site& site, Problems& problems) {
  constexpr auto kQuick = TrainingSetup::Depth::Quick;
  {
    const DownloadPlan plan;
    auto setup = std::make_unique<TrainingSetup>(options, site, problems, kQuick, &plan);
    problems.raise();
    if (plan.downloads().empty()) return setup;
  }
  auto setup = std::make_unique<TrainingSetup>(options, site, problems, kQuick, nullptr);
  problems.raise();
  return setup;
}

}  // namespace brume
