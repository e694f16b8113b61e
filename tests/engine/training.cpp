#include "engine/training.h"

#include <algorithm>

#include "base/random.h"
#include "engine/native/native_engine.h"
#include "models/unet.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

constexpr auto kConfig = R"({
  "block_out_channels": [16, 32], "layers_per_block": 1, "norm_num_groups": 4, "attention_head_dim": [1, 4],
  "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"], "up_block_types": ["UpBlock2D", "UpBlock2D"],
  "cross_attention_dim": 8})";
constexpr Index kBatch = 8;

NoisedBatch random_batch(Index step) {
  Random random(0, "batch", step);
  NoisedBatch batch;
  batch.noisy_latents = random.normal({kBatch, 8, 8, 4});
  batch.target = random.normal({kBatch, 8, 8, 4});
  batch.timesteps = random.uniform({kBatch}, 0, 1000);
  batch.loss_weights = random.uniform({kBatch}, 0.5F, 1.5F);
  return batch;
}

}  // namespace

TrainingResult train_small_unet(Engine& engine, const TrainingSettings& settings) {
  Parameters parameters("unet", {.dtype = settings.weights});
  const UNet unet(parameters.root(), UNetConfig(ModelConfig(kConfig, "config.json")));
  Arrays before;
  for (const Parameter& parameter : parameters.all()) {
    const Array values =
        Random(0, parameter.name).uniform(parameter.type.shape, -0.25F, 0.25F).to(settings.weights);
    parameter.write(engine, before[parameter.buffer.name] = values);
  }
  Optimizer optimizer(engine, {&parameters}, {.max_grad_norm = 0.1, .ema_decay = 0.9});
  optimizer.start();
  const auto predict = [&](const NamedTensors& in) {
    const auto input = [&](const char* name) { return in.at(name).to(settings.activations); };
    return NamedTensors{
        {"prediction", unet({input("noisy_latents"), in.at("timesteps"), input("text")}).to(DType::F32)}};
  };
  TrainStep step(engine, optimizer, predict, 1, settings.remat);
  const Shape text{kBatch, 7, 8};
  TrainingResult result{.footprint =
                            step.prepare({kBatch, 8, 8, 4}, {{"text", {DType::F32, text}}}).footprint()};

  std::vector<Reading> losses;  // read only at the end, while later steps have replaced their buffer
  for (Index number = 0; number < 3; ++number) {
    losses.push_back(
        step(random_batch(number), {{"text", Random(0, "text", number).normal(text)}}).at("loss"));
    std::ignore = optimizer.update({1e-3});
  }
  for (const Reading& loss : losses) result.losses.push_back(loss.get().values<float>()[0]);
  result.resident_bytes = engine.memory().buffers;
  for (const auto& [name, start] : before) {
    for (const std::string& buffer : {name, "ema/" + name}) {
      const auto change = (result.changes[buffer] = engine.read(buffer).to(DType::F32)).values<float>();
      std::ranges::transform(change, start.to_vector<float>(), change.begin(), std::minus{});
    }
  }
  return result;
}

::testing::AssertionResult agree(const TrainingResult& actual, const TrainingResult& expected,
                                 double loss_tolerance, double change_tolerance) {
  const double loss_error = relative_error(Array::of({3}, actual.losses), Array::of({3}, expected.losses));
  std::pair<double, std::string> worst;
  for (const auto& [name, change] : expected.changes)
    worst = std::max(worst, {relative_error(actual.changes.at(name), change), name});
  const std::string errors =
      std::format("losses differ by {:.1e}, and {} by {:.1e}", loss_error, worst.second, worst.first);
  ::testing::Test::RecordProperty("errors", errors);
  return ::testing::AssertionResult(loss_error <= loss_tolerance && worst.first <= change_tolerance)
         << errors;
}

const TrainingResult& native_result() {
  static const TrainingResult result = train_small_unet(*make_native_engine());
  return result;
}

}  // namespace brume::testing
