// Times a UNet's training step on the XLA engine, and prints the seconds of each step. It does what `brume
// train` does on synthetic data, and links so little that it can be carried to a bare machine.
#include <CLI/CLI.hpp>
#include <chrono>
#include <print>
#include <utility>

#include "base/environment.h"
#include "base/random.h"
#include "diffusion/train_step.h"
#include "engine/memory.h"
#include "engine/xla/xla_engine.h"
#include "models/unet.h"

namespace brume {
namespace {

struct Job {
  Path model;
  std::string hardware = "gpu";
  std::string weights = "float32";
  Index resolution = 512;
  Index batch = 1;
  Index steps = 4;
  double memory_fraction = 0.95;
};

void time_steps(const Job& job) {
  const auto engine = make_xla_engine({.platform = job.hardware == "gpu" ? Platform::Gpu : Platform::Cpu,
                                       .memory_fraction = job.memory_fraction,
                                       .cache = cache_folder() / "xla"});
  Parameters parameters("unet", {.dtype = job.weights == "float32" ? DType::F32 : DType::BF16});
  const UNet unet(parameters.root(), UNetConfig(ModelConfig::read(job.model / "unet/config.json")));
  const Objective objective(NoiseSchedule(ModelConfig::read(job.model / "scheduler/scheduler_config.json")),
                            {});
  Optimizer optimizer(*engine, {&parameters}, {.max_grad_norm = 1});
  const auto predict = [&](const NamedTensors& in) {
    const Tensor y =
        unet(in.at("noisy_latents").to(DType::BF16), in.at("timesteps"), in.at("text").to(DType::BF16));
    return NamedTensors{{"prediction", y.to(DType::F32)}};
  };
  TrainStep step(*engine, optimizer, predict, 1);

  Random random(0, "batch");
  const Array latents =
      random.normal({job.batch, job.resolution / 8, job.resolution / 8, unet.config().in_channels});
  const Array text = random.normal({job.batch, 77, unet.config().text_width});
  const Footprint footprint = combined(std::array{
      step.prepare(latents.shape(), {{"text", text.type()}}).footprint(), optimizer.prepare().footprint()});
  std::println("bytes {}", total_bytes(footprint));
  if (job.steps == 0) return;
  parameters.initialize(*engine, 0);
  optimizer.start();

  // As in training, each step's results are read once the next has been started.
  auto last = std::chrono::steady_clock::now();
  Readings waiting;
  for (Index number = 0; number <= job.steps; ++number) {
    Readings started;
    if (number < job.steps) {
      started = step(objective(latents, number, 0), {{"text", text}}, true);
      started["norm"] = optimizer.update({1e-5});
    }
    if (!waiting.empty()) {
      const float loss = wait_for(waiting).at("loss").values<float>()[0];
      const auto now = std::chrono::steady_clock::now();
      std::println("step {} loss {}", std::chrono::duration<double>(now - std::exchange(last, now)).count(),
                   loss);
    }
    waiting = started;
  }
}

}  // namespace
}  // namespace brume

int main(int argc, char** argv) try {
  brume::Job job;
  CLI::App app("Times a UNet's training step on the XLA engine.");
  app.add_option("model", job.model, "A diffusers folder, which need not have weights")->required();
  app.add_option("--hardware", job.hardware)->check(CLI::IsMember({"gpu", "cpu"}));
  app.add_option("--weights", job.weights)->check(CLI::IsMember({"float32", "bfloat16"}));
  app.add_option("--resolution", job.resolution);
  app.add_option("--batch", job.batch);
  app.add_option("--steps", job.steps, "0 only compiles");
  app.add_option("--memory-fraction", job.memory_fraction);
  CLI11_PARSE(app, argc, argv);
  brume::time_steps(job);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
