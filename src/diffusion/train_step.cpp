#include "diffusion/train_step.h"

#include <utility>

#include "graph/ops.h"

namespace brume {

TrainStep::TrainStep(Engine& engine, Optimizer& optimizer, Model model, Index batches)
    : optimizer_(&optimizer),
      gradients_(engine, "step", [&optimizer, model = std::move(model), batches](const NamedTensors& inputs) {
        NamedTensors results = model(inputs);
        const Tensor weights = inputs.at("loss_weights").reshape({-1, 1});
        const Tensor error = (results.at("prediction") - inputs.at("target")).reshape({weights.dim(0), -1});
        const Tensor loss =
            sum(mean(error * error, {1}) * weights) / static_cast<double>(weights.dim(0) * batches);
        optimizer.add_gradients(loss);
        results["loss"] = loss;
        return results;
      }) {}

Arrays TrainStep::operator()(const NoisedBatch& batch, Arrays conditioning, bool first_of_step) {
  conditioning.insert({{"noisy_latents", batch.noisy_latents},
                       {"timesteps", batch.timesteps},
                       {"target", batch.target},
                       {"loss_weights", batch.loss_weights}});
  optimizer_->begin_batch(first_of_step);
  return gradients_(conditioning);
}

}  // namespace brume
