#include <print>

#include "base/log.h"
#include "engine/memory.h"
#include "engine/xla/xla_engine.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"
#include "jobs/training_programs.h"

namespace brume {
namespace {

std::unique_ptr<Engine> engine_to_check(const Options& options) {
  if (!options.compile_topology) return make_engine(options);
  std::unique_ptr<Engine> engine = make_absent_engine(xla_settings(options), *options.compile_topology);
  log::info("Hardware: {}", engine->describe());
  return engine;
}

void print_memory(const Family& family, const Footprint& footprint, std::optional<Index> capacity) {
  Footprint weights;
  Footprint gradients;
  Footprint state;
  for (const Component& component : family.components()) {
    for (const Parameter& parameter : component.parameters.all()) {
      const auto count = [&](Footprint& group, const std::string& buffer) {
        if (footprint.buffers.contains(buffer)) group.buffers[buffer] = footprint.buffers.at(buffer);
      };
      count(weights, parameter.buffer.name);
      if (parameter.type.dtype == DType::U8) count(weights, parameter.steps_buffer().name);
      count(gradients, Optimizer::gradient_buffer(parameter));
      for (const std::string_view prefix : Optimizer::kStatePrefixes)
        count(state, std::string(prefix) + parameter.buffer.name);
    }
  }
  const auto row = [](std::string_view name, Index bytes) {
    std::println("  {:<24}{:>10}", name, describe_bytes(bytes));
  };
  std::println("Memory on each device:");
  row("weights", total_bytes(weights));
  row("gradients", total_bytes(gradients));
  row("optimiser", total_bytes(state));
  row("activations and batch",
      total_bytes(footprint) - total_bytes(combined(std::array{weights, gradients, state})));
  row("total", total_bytes(footprint));
  if (capacity) row("available", *capacity);
}

}  // namespace

void check(const Options& options) {
  const auto compiled = mirror_compile_cache(options);
  const std::unique_ptr<Engine> engine = engine_to_check(options);
  const std::unique_ptr<Family> family = open_family(open_pretrained(options), options, Purpose::Training);
  TrainingPrograms programs(*engine, *family, options);
  const Footprint footprint =
      programs.compile({programs.layout().frame()}, !options.cache_latents_text_encoder_outputs ||
                                                        options.dataset_type == Options::DatasetType::Hf);
  std::println("{}: a batch of {} takes {:.5g} TFLOP.", family->describe(), programs.batch_size(),
               programs.gradients().flops() / 1e12);
  print_memory(*family, footprint, engine->memory().capacity);
  require_room(*engine, footprint);
}

}  // namespace brume
