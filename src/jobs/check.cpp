#include <algorithm>
#include <print>

#include "base/log.h"
#include "engine/memory.h"
#include "engine/xla/xla_engine.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"
#include "jobs/previews.h"
#include "jobs/training_programs.h"

namespace brume {
namespace {

std::unique_ptr<Engine> engine_to_check(const Options& options) {
  if (!options.compile_topology) return make_engine(options);
  std::unique_ptr<Engine> engine = make_absent_engine(xla_settings(options), *options.compile_topology);
  log::info("Hardware: {}", engine->describe());
  return engine;
}

void print_memory(const Family& family, const Footprint& footprint, Index room) {
  Footprint weights;
  Footprint gradients;
  Footprint state;
  for (const auto& [buffer, bytes] : footprint.buffers) {
    const auto is_below = [&](std::string_view prefix) { return buffer.starts_with(prefix); };
    const auto is_of = [&](const Component& component) {
      return is_below(component.parameters.model() + "/");
    };
    if (std::ranges::any_of(family.components(), is_of)) weights.buffers[buffer] = bytes;
    if (is_below(Optimizer::kGradientPrefix)) gradients.buffers[buffer] = bytes;
    if (std::ranges::any_of(Optimizer::kStatePrefixes, is_below)) state.buffers[buffer] = bytes;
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
  row("available", room);
}

}  // namespace

void check(const Options& options) {
  const auto compiled = mirror_compile_cache(options);
  const std::unique_ptr<Engine> engine = engine_to_check(options);
  const std::unique_ptr<Family> family = open_family(open_pretrained(options), options, Purpose::Training);
  TrainingPrograms programs(*engine, *family, options);
  const Index room = device_room(*engine, options, 1);
  const Residents residents{.encoders = !options.cache_latents_text_encoder_outputs ||
                                        options.dataset_type == Options::DatasetType::Hf,
                            .decoder = Previews::wanted(options)};
  const Extent frame = programs.layout().frame();
  programs.compile({frame}, residents, room);
  std::println("{}: a batch of {} takes {:.5g} TFLOP.", family->describe(), programs.batch_size(),
               programs.flops(frame) / 1e12);
  print_memory(*family, programs.need(), room);
  programs.require_room();
}

}  // namespace brume
