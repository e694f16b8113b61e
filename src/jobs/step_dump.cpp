#include "jobs/step_dump.h"

#include <nlohmann/json.hpp>
#include <ranges>

#include "base/json.h"
#include "base/safetensors.h"
#include "jobs/batch_axis.h"
#include "jobs/host_rows.h"

namespace brume {

void StepDump::add(const Batch& batch, const Arrays& encoder_inputs, const NoisedBatch& noised,
                   const Arrays& results) {
  Arrays tensors{{"latents", batch.latents},
                 {"noise", noised.noise},
                 {"noisy_latents", noised.noisy_latents},
                 {"timesteps", noised.timesteps},
                 {"loss_weights", noised.loss_weights}};
  for (const Arrays* more : {&encoder_inputs, &batch.conditioning}) tensors.insert_range(*more);
  for (auto& [name, values] : tensors) values = gather_rows(*cluster_, share_, values);
  for (const auto& [name, values] : results)
    if (name != "loss" && name != "errors")
      tensors.emplace(name, share_.in_one_program ? values : gather_rows(*cluster_, share_, values));
  for (auto& [name, values] : tensors) {
    if (values.dtype() == DType::I32) values = values.to(DType::I64);
    if (values.shape().size() > 3) values = channels_first(values);  // text has three axes, pictures more
  }
  batches_.push_back(tensors);
  std::vector<std::vector<std::string>> sources;  // [row, part]
  std::vector<std::vector<std::string>> captions;
  for (const Item& item : batch.items) {
    sources.push_back(gather_parts(*cluster_, share_, item.source));
    captions.push_back(gather_parts(*cluster_, share_, item.caption));
  }
  for (Index part = 0; part < share_.count; ++part)
    for (const auto& [source, caption] : std::views::zip(sources, captions))
      samples_.emplace_back(source[part], caption[part]);
}

void StepDump::write(const Storage& storage, const Path& folder, Index step) const {
  if (!cluster_->leads()) return;
  Json samples;
  for (const auto& [source, caption] : samples_)
    samples.push_back({{"source", source}, {"caption", caption}});
  storage.produce(folder / std::format("step-{}.safetensors", step),
                  [&](const Path& file) { write_safetensors(file, concatenate(batches_)); });
  storage.produce(folder / std::format("step-{}.json", step),
                  [&](const Path& file) { write_json(file, {{"samples", samples}}); });
}

}  // namespace brume
