#include "jobs/sampling_model.h"

#include "base/error.h"
#include "base/log.h"
#include "nn/optimizer.h"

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

}  // namespace

SamplingModel::SamplingModel(const Options& options) {
  const RunFolder run(options);
  std::optional<Provenance> result = Provenance::read(run.model());
  if (result && !belongs(*result, options)) result.reset();
  const std::vector<Index> steps = run.checkpoints();
  if (!steps.empty() && (!result || result->steps < steps.back()))
    checkpoint_.emplace(run.checkpoint(steps.back()));

  if (checkpoint_ && belongs(checkpoint_->provenance(), options)) {
    // A checkpoint holds only what trains. The rest is what the run started from.
    const Options& trained = checkpoint_->provenance().options;
    Options merged = options;
    merged.pretrained_model_name_or_path = checkpoint_->provenance().pretrained_model();
    merged.revision = trained.revision;
    if (!merged.vae) merged.vae = trained.vae;
    if (!merged.prediction_type) merged.prediction_type = trained.prediction_type;
    log::info("Using the weights of {}", run.checkpoint(steps.back()).string());
    family_ = open_family(open_pretrained(merged), merged, Purpose::Sampling);
    return;
  }
  checkpoint_.reset();
  if (result) {
    log::info("Using the weights of {}, after {} steps", run.model().string(), result->steps);
    family_ = open_family(ModelFolder::open(run.model()), options, Purpose::Sampling);
    return;
  }
  const ModelFolder folder = open_pretrained(options);
  if (options.train_new_unet && !WeightFiles::exist_in(folder / "unet"))
    fail<InputError>("{} has no weights, and {} holds no trained ones. Run `brume train` first.",
                     folder.name(), run.path().string());
  if (options.given("run_name"))
    log::warn("{} holds no trained weights for this model.", run.path().string());
  log::info("Using the pretrained weights of {}", folder.name());
  family_ = open_family(folder, options, Purpose::Sampling);
}

void SamplingModel::load(Engine& engine, bool with_decoder) const {
  for (const Component& component : family_->components()) {
    if (component.role == Role::ImageEncoder || (component.role == Role::ImageDecoder && !with_decoder))
      continue;
    const std::deque<Parameter>& parameters = component.parameters.all();
    if (!checkpoint_ || !checkpoint_->tensors().types().contains(parameters.front().buffer.name)) {
      component.load(engine, 0);
      continue;
    }
    const std::string prefix(checkpoint_->provenance().options.ema_decay ? Optimizer::kAveragePrefix : "");
    for (const Parameter& parameter : parameters)
      parameter.write(engine,
                      checkpoint_->tensors().read(prefix + parameter.buffer.name).to(parameter.type.dtype));
  }
}

}  // namespace brume
