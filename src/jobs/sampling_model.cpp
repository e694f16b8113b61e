#include "jobs/sampling_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "config/lora_list.h"

namespace brume {
namespace {

// A run of the same name that began from another model is not what the user is asking for by naming one.
bool belongs(const Provenance& provenance, const Options& options) {
  if (!options.given("pretrained_model_name_or_path") || provenance.started_from_model_of(options))
    return true;
  log::warn("Passing over the weights of the run {}, which started from {}.", options.run_name,
            provenance.pretrained_model());
  return false;
}

// Whether `lora` lists a file of the run itself, to choose its step or its strength.
bool names_own_lora(const Options& options) {
  const Path run = std::filesystem::weakly_canonical(RunFolder(options).path());
  return std::ranges::any_of(parse_lora_list(options.lora.value_or("")), [&](const LoraChoice& choice) {
    return std::ranges::starts_with(std::filesystem::weakly_canonical(expand_tilde(choice.file)), run);
  });
}

}  // namespace

SamplingModel::SamplingModel(const Options& options) {
  const Path run = RunFolder(options).path();
  if (const std::optional<Path> folder = TrainedWeights::newest_in(run)) {
    TrainedWeights& trained = trained_.emplace(*folder, options.hf_access_token);
    if (belongs(trained.provenance(), options)) {
      log::info("Using the weights of {}, after {} steps", folder->string(), trained.provenance().steps);
      open_trained(trained, options);
      return;
    }
  }
  if (options.train_new_unet)
    fail<InputError>(
        "The model starts from random weights, and {} holds no trained ones. Run `brume train` first.",
        run.string());
  if (options.given("run_name")) log::warn("{} holds no trained weights for this model.", run.string());
  const StoredModel model = open_pretrained(options);
  log::info("Using the pretrained weights of {}", model.name);
  family_ = open_family(model, options, Purpose::Sampling);
}

void SamplingModel::open_trained(TrainedWeights& trained, Options options) {
  // It reads text as it did in training, and keeps the LoRAs that it was trained on top of.
  const Options& before = trained.provenance().options;
  if (!options.given("clip_skip")) options.clip_skip = before.clip_skip;
  if (!options.given("max_caption_tokens")) options.max_caption_tokens = before.max_caption_tokens;
  if (!options.given("lora")) options.lora = before.lora;
  // The UNet that training started from must not replace the one that it made.
  if (options.unet_checkpoint == before.unet_checkpoint) options.unet_checkpoint.reset();
  if (options.lightning_ckpt == before.lightning_ckpt) options.lightning_ckpt.reset();
  if (!before.trains_lora() && (options.unet_checkpoint || options.lightning_ckpt))
    log::warn("The UNet that the options name takes the place of the one that this run trained.");

  family_ = open_family(with_replacements(trained.model(), options), options, Purpose::Sampling);
  if (const std::optional<StoredTensors> own = trained.lora(); own && !names_own_lora(options))
    family_->apply_lora(read_lora(*own, family_->shapes()), 1);
}

}  // namespace brume
