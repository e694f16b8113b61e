// Defines a small denoiser, trains it on points of a circle, and draws new points from it.
#include <cmath>
#include <numbers>
#include <print>

#include "base/random.h"
#include "diffusion/sampler.h"
#include "diffusion/train_step.h"
#include "engine/native/native_engine.h"
#include "nn/layers.h"

namespace brume {
namespace {

constexpr Index kBatch = 256;
constexpr Index kWidth = 64;
constexpr Index kSteps = 1500;

// Layers declare their weights under a Scope. Calling them records operations, which are compiled later.
struct PointDenoiser {
  Scope at;

  Linear in{at / "in", 3, kWidth};
  Linear middle{at / "middle", kWidth, kWidth};
  Linear out{at / "out", kWidth, 2};

  // "noisy_latents": [batch, 2], "timesteps": [batch], from 0 to 1000
  NamedTensors operator()(const NamedTensors& given) const {
    const Tensor time = given.at("timesteps").reshape({-1, 1}) / 250 - 2;
    return {{"prediction", out(silu(middle(silu(in(concat({given.at("noisy_latents"), time}, 1))))))}};
  }
};

Array points_of_circle(Index step) {
  Random random(/*seed=*/0, "angles", step);
  std::vector<double> points;
  for (Index i = 0; i < kBatch; ++i) {
    const double angle = 2 * std::numbers::pi * random.uniform();
    points.insert(points.end(), {std::cos(angle), std::sin(angle)});
  }
  return Array::of({kBatch, 2}, points).to(DType::F32);
}

double mean_distance_from_circle(const Array& points) {
  const std::span xy = points.values<float>();
  double sum = 0;
  for (Index i = 0; i < kBatch; ++i) sum += std::abs(std::hypot(xy[2 * i], xy[(2 * i) + 1]) - 1);
  return sum / kBatch;
}

double train_and_draw() {
  const std::unique_ptr<Engine> engine = make_native_engine();  // or make_xla_engine(), for GPUs and TPUs
  Parameters weights("points", {});
  const PointDenoiser model{weights.root()};
  weights.initialize(*engine, /*seed=*/0);

  const ModelConfig scheduler(R"({"_class_name": "FlowMatchEulerDiscreteScheduler"})", "the scheduler");
  const Objective add_noise(read_schedule(scheduler), {.timestep_sampling = TimestepSampling::Uniform});
  Optimizer optimizer(*engine, {&weights}, {});
  optimizer.start();
  TrainStep find_gradients(*engine, optimizer, model, /*batches=*/1);
  for (Index step = 0; step < kSteps; ++step) {
    find_gradients(add_noise(points_of_circle(step), step), {});
    optimizer.update({0.02 * static_cast<double>(kSteps - step) / kSteps});
  }

  Compiled predict(*engine, "predict", model);
  const auto denoise = [&](const Array& points, float timestep) {
    const Array timesteps = Array::of({kBatch}, std::vector(kBatch, timestep));
    return predict({{"noisy_latents", points}, {"timesteps", timesteps}}).at("prediction");
  };
  const Sampler sampler = make_sampler(SamplerKind::Euler, scheduler, /*steps=*/50);
  return mean_distance_from_circle(sampler.run(denoise, Random(/*seed=*/0, "start").normal({kBatch, 2})));
}

}  // namespace
}  // namespace brume

int main() try {
  const double distance = brume::train_and_draw();
  std::println("The new points lie {:.3f} from the circle, on average.", distance);
  return distance < 0.1 ? 0 : 1;
} catch (const std::exception& problem) {
  std::fputs(problem.what(), stderr);
  return 1;
}
