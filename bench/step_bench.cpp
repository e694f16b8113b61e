// Times a denoiser's training step on the XLA engine, and prints the seconds of each step. It does what
// `brume train` does on synthetic data, and links so little that it can be carried to a bare machine.
#include <CLI/CLI.hpp>
#include <chrono>
#include <print>
#include <utility>

#include "base/environment.h"
#include "base/random.h"
#include "diffusion/train_step.h"
#include "engine/memory.h"
#include "engine/xla/xla_engine.h"
#include "models/flux_transformer.h"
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

struct Denoiser {
  Index channels;
  std::map<std::string, Shape> conditioning;
  std::function<Tensor(NamedTensors&)> predict;
};

Denoiser make_unet(const Job& job, Parameters& parameters) {
  const UNetConfig config(ModelConfig::read(job.model / "unet/config.json"));
  Denoiser denoiser{config.in_channels,
                    {{"text", {job.batch, 77, config.text_width}}},
                    [unet = UNet(parameters.root(), config)](NamedTensors& in) {
                      return unet(in["noisy_latents"], in["timesteps"], in["text"], in["pooled_text"],
                                  in["time_ids"]);
                    }};
  if (config.addition)
    denoiser.conditioning.insert({{"pooled_text", {job.batch, 1280}}, {"time_ids", {job.batch, 6}}});
  return denoiser;
}

Denoiser make_flux(const Job& job, Parameters& parameters) {
  const flux::Transformer::Config config(ModelConfig::read(job.model / "transformer/config.json"));
  return {config.patch_width / (flux::Transformer::kPatch * flux::Transformer::kPatch),
          {{"text", {job.batch, 512, config.text_width}},
           {"pooled_text", {job.batch, config.pooled_width}},
           {"guidance", {job.batch}}},
          [transformer = flux::Transformer(parameters.root(), config)](NamedTensors& in) {
            return transformer(
                {in["noisy_latents"], in["timesteps"], in["text"], in["pooled_text"], in["guidance"]});
          }};
}

void time_steps(const Job& job) {
  const auto engine = make_xla_engine({.platform = job.hardware == "gpu" ? Platform::Gpu : Platform::Cpu,
                                       .memory_fraction = job.memory_fraction,
                                       .cache = cache_folder() / "xla"});
  Parameters parameters("denoiser", {.dtype = job.weights == "float32" ? DType::F32 : DType::BF16});
  const Denoiser denoiser = std::filesystem::exists(job.model / "transformer") ? make_flux(job, parameters)
                                                                               : make_unet(job, parameters);
  const Objective objective(read_schedule(ModelConfig::read(job.model / "scheduler/scheduler_config.json")),
                            {});
  Optimizer optimizer(*engine, {&parameters}, {.max_grad_norm = 1});
  const auto predict = [&](NamedTensors in) {
    for (auto& [name, values] : in)
      if (name == "noisy_latents" || name.ends_with("text")) values = values.to(DType::BF16);
    return NamedTensors{{"prediction", denoiser.predict(in).to(DType::F32)}};
  };
  TrainStep step(*engine, optimizer, predict, 1);

  Random random(0, "batch");
  const Array latents = random.normal({job.batch, job.resolution / 8, job.resolution / 8, denoiser.channels});
  Arrays conditioning;
  TensorTypes types;
  for (const auto& [name, shape] : denoiser.conditioning)
    types[name] = (conditioning[name] = random.normal(shape)).type();
  const Footprint footprint =
      combined(std::array{step.prepare(latents.shape(), types).footprint(), optimizer.prepare()});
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
      started = step(objective(latents, number, 0), conditioning, true);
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
  CLI::App app("Times a denoiser's training step on the XLA engine.");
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
