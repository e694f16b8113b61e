#pragma once

#include "families/family.h"
#include "jobs/training_data.h"

namespace brume {

struct Batch {
  std::vector<Sample> samples;
  Arrays distribution;  // of the latents: "mean", and perhaps "deviation"
  Arrays conditioning;  // with the tokens in place of their encodings, if the text encoder trains
  Arrays raw;           // what the encoders got, if they ran

  // Draws the latents. `first_index` is the batch's place in the step's global batch.
  [[nodiscard]] Array latents(std::uint64_t seed, Index step, Index first_index) const;
};

// Gives a run's batches one after another.
class BatchSource {
 public:
  BatchSource() = default;
  BatchSource(const BatchSource&) = delete;
  BatchSource& operator=(const BatchSource&) = delete;
  virtual ~BatchSource() = default;

  [[nodiscard]] virtual Batch next() = 0;
};

// All of these must outlive the source.
struct BatchRequest {
  const Options& options;
  const TrainingData& data;
  const Family& family;
  Engine& engine;
  Index size;   // of a batch
  Index first;  // positions
  Index end;

  [[nodiscard]] Arrays setting(const Draw& draw) const {
    return family.condition(data.geometry(draw), options.train_guidance_scale);
  }
};

// Encodes each batch as it is needed, while threads decode the next ones.
[[nodiscard]] std::unique_ptr<BatchSource> live_batches(const BatchRequest& request);

// Encodes now all that the batches will need, into scratch files in `folder`.
[[nodiscard]] std::unique_ptr<BatchSource> cached_batches(const BatchRequest& request, const Path& folder);

// Random numbers in place of encodings. It needs no encoder's weights.
[[nodiscard]] std::unique_ptr<BatchSource> synthetic_batches(const BatchRequest& request);

}  // namespace brume
