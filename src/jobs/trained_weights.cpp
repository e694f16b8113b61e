#include "jobs/trained_weights.h"

#include "base/error.h"
#include "formats/tensor_file.h"
#include "jobs/checkpoint.h"

namespace brume {

std::optional<Path> TrainedWeights::newest_in(const Path& run) {
  const RunFolder folder(run);
  const std::optional<Provenance> result = Provenance::read(folder.model());
  const std::vector<Index> steps = folder.checkpoints();
  if (!steps.empty() && (!result || result->steps < steps.back())) return folder.checkpoint(steps.back());
  return result ? std::optional(folder.model()) : std::nullopt;
}

TrainedWeights::TrainedWeights(const Path& folder, const std::optional<std::string>& token)
    : folder_(folder) {
  const std::optional<Provenance> provenance = Provenance::read(folder);
  provenance_ = provenance ? *provenance : Checkpoint(folder).provenance();  // which explains the damage
  options_ = provenance_.located();
  options_.hf_access_token = token;
}

StoredModel TrainedWeights::model() {
  if (options_.trains_lora()) return open_pretrained(options_);
  if (is_file(folder_ / "model_index.json")) return read_model_folder(ModelFolder::open(folder_));
  // A checkpoint holds only what trains. The rest is what the run started from.
  if (!family_) family_ = open_family(open_pretrained(options_), options_, Purpose::Training);
  const auto checkpoint = std::make_shared<const Checkpoint>(folder_);
  return family_->trained_model([checkpoint, prefix = result_prefix(options_)](const std::string& buffer) {
    return checkpoint->tensors().read(prefix + buffer);
  });
}

std::optional<StoredTensors> TrainedWeights::lora() const {
  if (!options_.trains_lora()) return std::nullopt;
  return open_tensor_file(folder_ / kLoraFile);
}

}  // namespace brume
