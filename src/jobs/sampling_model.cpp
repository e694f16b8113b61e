#include "jobs/sampling_model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "config/lora_list.h"
#include "jobs/mistyped_run.h"

namespace brume {
namespace {

// A run of the same name that began from another model is not what the user is asking for by naming one.
bool belongs(const Provenance& provenance, const Options& options) {
  constexpr auto kKey = "pretrained_model_name_or_path";
  if (provenance.kept(kKey, options)) return true;
  const std::string start = provenance.located().pretrained_model_name_or_path;
  if (options.given(kKey)) {
    log::warn("Passing over the weights of the run {}, which started from {}.", options.run_name, start);
  } else if (provenance.options.base_model != options.pretrained_model_name_or_path) {
    log::warn(
        "The run {} started from {}, so this preset's model is not used. To put a "
        "LoRA on that model, name its file in lora instead of run_name.",
        options.run_name, start);
  }
  return !options.given(kKey);
}

bool is_in_run(const std::string& name, const RunFolder& run) {
  return std::ranges::starts_with(Path(place_of(name)), Path(place_of(run.path())));
}

// Whether it is one of the run's own LoRAs or a copy of one, named to choose its step or its strength.
bool is_own_lora(const std::string& name, const RunFolder& run) {
  constexpr Index kAnySize = std::numeric_limits<Index>::max();
  if (is_in_run(name, run)) return true;
  const Storage& storage = run.storage();
  const std::optional<FileInfo> named = storage.find(place_of(name));
  return named && std::ranges::any_of(storage.list(run.path() / "loras"), [&](const FileInfo& own) {
           return own.size == named->size && storage.read(own, kAnySize) == storage.read(*named, kAnySize);
         });
}

// The run's newest checkpoint takes the model's place, unless the model is one of them.
Options starting_from(const Path& checkpoint, const RunFolder& run, Options options) {
  std::string& model = options.pretrained_model_name_or_path;
  if (!is_in_run(model, run)) {
    if (!options.given("base_model")) options.base_model = model;
    model = checkpoint;
  }
  if (std::exchange(options.unet_checkpoint, std::nullopt))  // which training may have started from
    log::warn("Passing over unet_checkpoint, since {} has a denoiser of its own.", run.path().string());
  if (options.lightning_ckpt) log::warn("lightning_ckpt takes the place of the UNet that this run trained.");
  return options;
}

}  // namespace

SamplingModel::SamplingModel(const Options& options) {
  const RunFolder run(options);
  if (const std::optional<Path> foreign = run.maxdiffusions_checkpoint()) {
    const Options from_it = starting_from(*foreign, run, options);
    family_ = open_family(open_pretrained(from_it), from_it, Purpose::Sampling);
    return;
  }
  if (const std::optional<Path> folder = TrainedWeights::newest_in(run)) {
    TrainedWeights& trained = trained_.emplace(*folder, options.hf_access_token);
    if (belongs(trained.provenance(), options)) {
      const Provenance& made = trained.provenance();
      log::info("Using the weights of {}, after {} steps", folder->string(),
                made.best && *folder == run.model() ? made.best->steps : made.steps);
      open_trained(trained, options);
      return;
    }
    trained_.reset();
  }
  if (options.given("run_name")) refuse_mistyped_run(run, options);
  if (options.train_new_unet)
    fail<InputError>(
        "The model starts from random weights, and {} holds no trained ones. Run `brume train` first.",
        run.path().string());
  if (options.given("run_name"))
    log::warn("{} holds no trained weights for this model.", run.path().string());
  const StoredModel model = open_pretrained(options);
  log::info("Using the pretrained weights of {}", model.name);
  family_ = open_family(model, options, Purpose::Sampling);
}

Options SamplingModel::with_trained_size(Options options) const {
  if (!trained_) return options;
  const Options& before = trained_->provenance().options;
  const bool is_video = before.num_frames.has_value();  // other models train at resolution alone
  if (!options.given("resolution")) {
    options.resolution = before.resolution;
    if (!options.given("height")) options.height = is_video ? before.height : std::nullopt;
    if (!options.given("width")) options.width = is_video ? before.width : std::nullopt;
  }
  if (before.num_frames > 1) {  // a video model that trained on stills is still asked for clips
    if (!options.given("num_frames")) options.num_frames = before.num_frames;
    if (!options.given("fps")) options.fps = before.fps;
  }
  return options;
}

void SamplingModel::open_trained(TrainedWeights& trained, Options options) {
  // It reads text as it did in training, and keeps the LoRAs that it was trained on top of.
  const Options before = trained.provenance().located();
  if (!options.given("clip_skip")) options.clip_skip = before.clip_skip;
  if (!options.given("max_caption_tokens")) options.max_caption_tokens = before.max_caption_tokens;
  const std::vector<LoraChoice> named =
      parse_lora_list(trained.provenance().kept("lora", options) ? "" : options.lora.value_or(""));
  std::vector<LoraChoice> loras = parse_lora_list(before.lora.value_or(""));
  for (const LoraChoice& choice : named)
    std::erase_if(loras, [&](const LoraChoice& old) { return old.file == place_of(choice.file); });
  loras.append_range(named);
  options.lora = write_lora_list(loras);
  // The parts that training started from must not replace those that it made.
  for (auto [key, part] : {std::pair{"unet_checkpoint", &options.unet_checkpoint},
                           {"text_encoder", &options.text_encoder},
                           {"text_encoder_2", &options.text_encoder_2}})
    if (trained.provenance().kept(key, options)) part->reset();
  if (options.lightning_ckpt == before.lightning_ckpt) options.lightning_ckpt.reset();
  if (!before.trains_lora() && (options.unet_checkpoint || options.lightning_ckpt))
    log::warn("The denoiser that the options name takes the place of the one that this run trained.");
  family_ = open_family(with_replacements(trained.model(), options), options, Purpose::Sampling);

  const auto is_own = [&](const LoraChoice& choice) { return is_own_lora(choice.file, RunFolder(options)); };
  if (const std::optional<StoredTensors> own = trained.lora(); own && std::ranges::none_of(named, is_own)) {
    log::info("Applying the run's LoRA to {}", before.pretrained_model_name_or_path);
    family_->apply_lora(*own, 1);
  }
}

}  // namespace brume
