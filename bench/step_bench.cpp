// Times a denoiser's training step, a pass of Wan's VAE or large products, and prints the seconds of each. It
// does what `brume train` does on synthetic data, and links so little that it can be carried to a bare
// machine.
#include <CLI/CLI.hpp>
#include <chrono>
#include <cmath>
#include <deque>
#include <print>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/random.h"
#include "diffusion/train_step.h"
#include "engine/memory.h"
#include "engine/native/native_engine.h"
#include "engine/profiling.h"
#include "engine/xla/xla_engine.h"
#include "models/flux_transformer.h"
#include "models/unet.h"
#include "models/wan_transformer.h"
#include "models/wan_vae.h"
#include "nn/adapters.h"
#include "nn/float8.h"

namespace brume {
namespace {

struct Job {
  Path model;
  Path trace;
  std::string task = "train";
  std::string hardware = "gpu";
  std::string weights = "float32";
  std::string quantization = "none";
  Index lora_rank = 0;
  Index resolution = 512;
  Index width = 0;
  Index frames = 1;
  Index batch = 1;
  Index steps = 4;
  double memory_fraction = 0.95;

  [[nodiscard]] DType weights_dtype() const { return weights == "float32" ? DType::F32 : DType::BF16; }
  [[nodiscard]] Shape image_latents(Index channels) const {
    return {batch, resolution / 8, width / 8, channels};
  }
  [[nodiscard]] Shape video_latents(Index channels) const {
    return {batch, ceil_div(frames, 4), resolution / 8, width / 8, channels};
  }
};

struct Denoiser {
  Shape latents;
  std::map<std::string, Shape> conditioning;
  std::function<Tensor(NamedTensors&)> predict;
};

Denoiser make_unet(const Job& job, Parameters& parameters) {
  const UNetConfig config(ModelConfig::read(job.model / "unet/config.json"));
  Denoiser denoiser{
      job.image_latents(config.in_channels),
      {{"text", {job.batch, 77, config.text_width}}},
      [unet = UNet(parameters.root(), config)](NamedTensors& in) {
        return unet({in["noisy_latents"], in["timesteps"], in["text"], in["pooled_text"], in["time_ids"]});
      }};
  if (config.addition)
    denoiser.conditioning.insert({{"pooled_text", {job.batch, 1280}}, {"time_ids", {job.batch, 6}}});
  return denoiser;
}

Denoiser make_flux(const Job& job, Parameters& parameters) {
  const flux::Transformer::Config config(ModelConfig::read(job.model / "transformer/config.json"));
  return {job.image_latents(config.patch_width / (flux::Transformer::kPatch * flux::Transformer::kPatch)),
          {{"text", {job.batch, 512, config.text_width}},
           {"pooled_text", {job.batch, config.pooled_width}},
           {"guidance", {job.batch}}},
          [transformer = flux::Transformer(parameters.root(), config)](NamedTensors& in) {
            return transformer(
                {in["noisy_latents"], in["timesteps"], in["text"], in["pooled_text"], in["guidance"]});
          }};
}

Denoiser make_wan(const Job& job, Parameters& parameters) {
  const wan::Transformer::Config config(ModelConfig::read(job.model / "transformer/config.json"));
  return {job.video_latents(config.in_channels),
          {{"text", {job.batch, 512, config.text_width}}},
          [transformer = wan::Transformer(parameters.root(), config)](NamedTensors& in) {
            return transformer({in["noisy_latents"], in["timesteps"], in["text"]});
          }};
}

Denoiser make_denoiser(const Job& job, Parameters& parameters) {
  if (!std::filesystem::exists(job.model / "transformer")) return make_unet(job, parameters);
  const bool is_wan = ModelConfig::read(job.model / "transformer/config.json").has("ffn_dim");
  return is_wan ? make_wan(job, parameters) : make_flux(job, parameters);
}

class Stopwatch {
 public:
  double lap() {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(now - std::exchange(last_, now)).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

void time_steps(Engine& engine, const Job& job) {
  const bool adapts = job.lora_rank > 0;
  Parameters parameters("denoiser", {.dtype = adapts ? DType::BF16 : job.weights_dtype(), .frozen = adapts});
  Parameters factors("lora", {.dtype = job.weights_dtype()});
  const Denoiser denoiser = make_denoiser(job, parameters);
  for (Parameter& weight : parameters.all())
    if (adapts && is_of_transformer_layer(weight)) attach_adapter(weight, factors, job.lora_rank, 1);
  set_float8(parameters, job.quantization == "fp8");
  const Objective objective(read_schedule(ModelConfig::read(job.model / "scheduler/scheduler_config.json")),
                            {});
  Optimizer optimizer(engine, {adapts ? &factors : &parameters}, {.max_grad_norm = 1});
  const auto predict = [&](NamedTensors in) {
    for (auto& [name, values] : in)
      if (name == "noisy_latents" || name.ends_with("text")) values = values.to(DType::BF16);
    return NamedTensors{{"prediction", denoiser.predict(in).to(DType::F32)}};
  };
  TrainStep step(engine, optimizer, predict, 1);

  Random random(0, "batch");
  const Array latents = random.normal(denoiser.latents);
  Arrays conditioning;
  TensorTypes types;
  for (const auto& [name, shape] : denoiser.conditioning)
    types[name] = (conditioning[name] = random.normal(shape)).type();
  const Footprint footprint =
      combined(std::array{step.prepare(latents.shape(), types).footprint(), optimizer.prepare()});
  std::println("bytes {}\nflops {}", total_bytes(footprint), step.flops());
  if (job.steps == 0) return;
  parameters.initialize(engine, 0);
  factors.initialize(engine, 0);
  optimizer.start();
  const std::shared_ptr<Profiling> profiling = job.trace.empty() ? nullptr : engine.start_profiling();
  if (!job.trace.empty() && !profiling) fail<InputError>("This engine records no trace.");

  // As in training, a step's results are read once the next has been started, unless they are there before.
  Stopwatch watch;
  std::deque<Reading> losses;
  for (Index number = 0; number < job.steps; ++number) {
    losses.push_back(step(objective(latents, number, 0), conditioning).at("loss"));
    std::ignore = optimizer.update({1e-5});
    const bool is_last = number + 1 == job.steps;
    for (; losses.size() > 1 || (!losses.empty() && (is_last || losses.front().has_arrived()));
         losses.pop_front()) {
      const float loss = losses.front().get().values<float>()[0];
      std::println("step {} loss {}", watch.lap(), loss);
    }
  }
  if (profiling) write_file(job.trace, profiling->finish().trace);
}

void time_vae(Engine& engine, const Job& job) {
  const wan::VaeConfig config(ModelConfig::read(job.model / "vae/config.json"));
  Parameters parameters("vae", {.dtype = job.weights_dtype(), .frozen = true});
  const wan::Encoder encoder(parameters.root(), config);
  const wan::Decoder decoder(parameters.root(), config);
  parameters.initialize(engine, 0);
  const bool encodes = job.task == "encode";
  ChunkedNetwork network(engine, "chunks", encodes ? config.frames_per_latent() : 1, [&](Chunk chunk) {
    chunk.frames = chunk.frames.to(job.weights_dtype());
    return encodes ? encoder(chunk) : decoder(chunk);
  });
  const Array clip =
      Random(0, "clip").normal(encodes ? Shape{job.batch, job.frames, job.resolution, job.width, 3}
                                       : job.video_latents(config.latent_channels));
  Stopwatch watch;
  for (Index number = 0; number < job.steps; ++number) {
    (void)network(clip);
    std::println("step {}", watch.lap());
  }
}

// A chain of square bfloat16 products, whose sides are the resolution: the best that the hardware does.
void time_products(Engine& engine, const Job& job) {
  constexpr int kProducts = 16;
  const Shape square{job.resolution, job.resolution};
  const float bound = std::sqrt(3 / static_cast<float>(job.resolution));  // which keeps the values' size
  engine.write("x", Random(0, "x").normal(square).to(DType::BF16));
  engine.write("weight", Random(0, "weight").uniform(square, -bound, bound).to(DType::BF16));
  Graph graph("products");
  Tensor x = graph.input("x", {DType::BF16, square});
  for (int i = 0; i < kProducts; ++i) x = matmul(x, graph.input("weight", x.type()), {.transpose_b = true});
  graph.output("total", sum(x));
  const std::unique_ptr<Program> program = engine.compile(graph);
  std::println("flops {}", flop_count(graph));
  Stopwatch watch;
  for (Index number = 0; number < job.steps; ++number) {
    program->run();
    std::ignore = engine.read("total");
    std::println("step {}", watch.lap());
  }
}

void time_task(Engine& engine, const Job& job) {
  if (job.task != "train" && (job.lora_rank > 0 || job.quantization != "none" || !job.trace.empty()))
    fail<InputError>("--lora-rank, --quantization and --trace are for --task=train.");
  if ((job.task == "products") != job.model.empty())
    fail<InputError>("Every task but products takes a model.");
  if (job.task == "products") {
    time_products(engine, job);
  } else {
    (job.task == "train" ? time_steps : time_vae)(engine, job);
  }
}

std::unique_ptr<Engine> make_engine(const Job& job) {
  if (job.hardware == "native") return make_native_engine();
  return make_xla_engine({.platform = job.hardware == "gpu" ? Platform::Gpu : Platform::Cpu,
                          .memory_fraction = job.memory_fraction,
                          .cache = cache_folder() / "xla"});
}

}  // namespace
}  // namespace brume

int main(int argc, char** argv) try {
  brume::Job job;
  CLI::App app("Times a denoiser's training step, a pass of Wan's VAE or large products.");
  app.add_option("model", job.model, "A diffusers folder, which need not have weights");
  app.add_option("--task", job.task)->check(CLI::IsMember({"train", "encode", "decode", "products"}));
  app.add_option("--hardware", job.hardware, "The first two run XLA")
      ->check(CLI::IsMember({"gpu", "cpu", "native"}));
  app.add_option("--weights", job.weights)->check(CLI::IsMember({"float32", "bfloat16"}));
  app.add_option("--quantization", job.quantization)->check(CLI::IsMember({"none", "fp8"}));
  app.add_option("--lora-rank", job.lora_rank, "--weights is then the type of the factors");
  app.add_option("--resolution", job.resolution);
  app.add_option("--width", job.width, "If it is not the resolution");
  app.add_option("--frames", job.frames);
  app.add_option("--batch", job.batch);
  app.add_option("--steps", job.steps, "0 only compiles");
  app.add_option("--memory-fraction", job.memory_fraction);
  app.add_option("--trace", job.trace, "Where to write a profile of the training steps");
  CLI11_PARSE(app, argc, argv);
  if (job.width == 0) job.width = job.resolution;
  brume::time_task(*brume::make_engine(job), job);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
