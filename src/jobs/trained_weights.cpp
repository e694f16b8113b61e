#include "jobs/trained_weights.h"

#include "base/error.h"
#include "formats/tensor_file.h"
#include "jobs/checkpoint.h"

namespace brume {

std::optional<Path> TrainedWeights::newest_in(const RunFolder& run) {
  const std::optional<Provenance> result = Provenance::read(run.model(), run.storage());
  const std::vector<Index> steps = run.checkpoints();
  if (!steps.empty() && (!result || result->steps < steps.back())) return run.checkpoint(steps.back());
  return result ? std::optional(run.model()) : std::nullopt;
}

TrainedWeights::TrainedWeights(const Path& folder, const std::optional<std::string>& token)
    : folder_(folder), storage_(token.value_or("")) {
  const std::optional<Provenance> provenance = Provenance::read(folder, storage_);
  provenance_ =
      provenance ? *provenance : Checkpoint(folder, storage_).provenance();  // which explains the damage
  options_ = provenance_.located();
  options_.hf_access_token = token;
}

StoredModel TrainedWeights::model() {
  if (options_.trains_lora()) return open_pretrained(options_);
  if (storage_.find(folder_ / "model_index.json"))
    return read_model_folder(ModelFolder::open(folder_, {.token = options_.hub_token()}));
  // A checkpoint holds only what trains. The rest is what the run started from.
  if (!family_) family_ = open_family(open_pretrained(options_), options_, Purpose::Training);
  const auto checkpoint = std::make_shared<const Checkpoint>(folder_, storage_);
  return family_->trained_model([checkpoint, prefix = result_prefix(options_)](const std::string& buffer) {
    return checkpoint->read(prefix + buffer);
  });
}

std::optional<StoredTensors> TrainedWeights::lora() const {
  if (!options_.trains_lora()) return std::nullopt;
  return open_tensor_file(storage_.fetch(folder_ / kLoraFile));
}

}  // namespace brume
