#include "jobs/step_dump.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/safetensors.h"
#include "jobs/encoders.h"

namespace brume {

void StepDump::add(const Batch& batch, const Array& latents, const NoisedBatch& noised,
                   const Arrays& results) {
  Arrays tensors{{"latents", latents},
                 {"noise", noised.noise},
                 {"noisy_latents", noised.noisy_latents},
                 {"timesteps", noised.timesteps},
                 {"loss_weights", noised.loss_weights}};
  for (const Arrays* more : {&batch.raw, &batch.conditioning, &results}) tensors.insert_range(*more);
  tensors.erase("loss");
  for (auto& [name, values] : tensors) {
    if (values.dtype() == DType::I32) values = values.to(DType::I64);
    if (values.shape().size() > 3) values = channels_first(values);  // text has three axes, pictures more
  }
  batches_.push_back(tensors);
  samples_.append_range(batch.samples);
}

void StepDump::write(const Path& folder, Index step) const {
  Json samples;
  for (const Sample& sample : samples_)
    samples.push_back({{"source", sample.source}, {"caption", sample.caption}});
  write_safetensors(folder / std::format("step-{}.safetensors", step), concatenate(batches_));
  write_json(folder / std::format("step-{}.json", step), {{"samples", samples}});
}

}  // namespace brume
