#include <cmath>
#include <print>
#include <utility>

#include "base/error.h"
#include "base/phase.h"
#include "base/random.h"
#include "cluster/cluster.h"
#include "engine/compiled.h"
#include "engine/memory.h"
#include "engine/native/native_engine.h"
#include "engine/xla/discovery.h"
#include "graph/gradients.h"
#include "graph/ops.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"

namespace brume {
namespace {

// Both passes of a convolution and of attention, with a sum over all devices.
Array self_test(Engine& engine, Index batch, DType dtype) {
  Compiled program(engine, "self_test", [&](const NamedTensors& in) {
    Graph& graph = in.at("x").graph();
    const Tensor weight = graph.table(Random(0, "weight").uniform({16, 3, 3, 16}, -0.2F, 0.2F));
    const Tensor h =
        conv(in.at("x").to(dtype), weight.to(dtype), {{1, 1}, {1, 1}, {1, 1}}).reshape({batch, 64, 1, 16});
    const Tensor y = attention(h, h, h).to(DType::F32);
    return NamedTensors{{"gradient", gradients(sum(y * y), {weight})[0]}};
  });
  return program({{"x", Random(0, "x").normal({batch, 8, 8, 16})}}).at("gradient");
}

double relative_difference(const Array& actual, const Array& expected) {
  double difference = 0;
  double size = 0;
  for (Index i = 0; const float value : expected.values<float>()) {
    difference += std::pow(actual.values<float>()[i++] - value, 2);
    size += std::pow(value, 2);
  }
  return std::sqrt(difference / size);
}

void test(Engine& engine, Engine& cpu) {
  constexpr double kBfloat16Error = 0.03;
  if (const std::optional<Index> capacity = engine.memory().capacity)
    std::println("Memory for a run, on each device: {}", describe_bytes(*capacity));
  enter_phase("testing the devices");
  const Index batch = engine.mesh().devices();
  const double error =
      relative_difference(self_test(engine, batch, DType::BF16), self_test(cpu, batch, DType::F32));
  if (!(error < kBfloat16Error))
    fail("The self-test failed: {} is off by {:.1f}%. Check the driver, and reinstall the plugin.",
         engine.describe(), 100 * error);
  std::println("Self-test: passed");
}

}  // namespace

void list_devices(const Options& options) {
  constexpr std::array kNames{"CPU", "NVIDIA GPU", "TPU"};
  const std::unique_ptr<Engine> cpu = make_native_engine();
  const std::optional<Platform> accelerator = xla::find_accelerator();
  std::println("Processor: {}", cpu->describe());
  std::println("Accelerator: {}", accelerator ? kNames.at(std::to_underlying(*accelerator)) : "none found");
  for (const Platform platform : {Platform::Cpu, Platform::Gpu, Platform::Tpu}) {
    const std::optional<Path> plugin = xla::find_plugin(platform);
    const std::string advice = platform == accelerator ? ". " + xla::how_to_install(platform) : "";
    std::println("XLA plugin for {}s: {}", kNames.at(std::to_underlying(platform)),
                 plugin ? plugin->string() : "not installed" + advice);
  }
  std::fflush(stdout);

  run_in_cluster(options, /*sums=*/false,
                 [&](Cluster& cluster) { test(*make_engine(options, &cluster), *cpu); });
}

}  // namespace brume
