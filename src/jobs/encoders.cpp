#include "jobs/encoders.h"

#include <algorithm>

#include "base/host_memory.h"
#include "base/log.h"
#include "base/phase.h"
#include "engine/memory.h"
#include "nn/streaming.h"

namespace brume {
namespace {

Footprint weights_of(const Component& component, const Mesh& mesh, bool with_offloaded = false) {
  Footprint footprint;
  for (const Parameter& weight : component.parameters.all())
    if (with_offloaded || !weight.buffer.streamed)
      footprint.buffers[weight.buffer.name] =
          mesh.shard_type(weight.type, mesh.sharding_of(weight.type.shape, weight.buffer.axes)).bytes();
  return footprint;
}

bool is_streamed(const Component& component, const Engine& engine, const Options& options) {
  // A CPU takes its weights straight from the mapped file, so streaming costs it little.
  constexpr Index kLargeForHost = 4'000'000'000;
  if (component.role != Role::TextEncoder || component.kind != Component::Kind::Network ||
      options.train_text_encoder)
    return false;
  const std::optional<Index> capacity = engine.memory().capacity;
  Index room = capacity ? *capacity / 3 : std::min(kLargeForHost, host_memory_limit() / 3);
  // Without the cache it would be read through for every batch, which only a lack of memory justifies.
  if (!options.cache_latents_text_encoder_outputs)
    room = capacity ? *capacity / 3 * 2 : host_memory_limit() / 2;
  return options.stream_weights.value_or(
      total_bytes(weights_of(component, engine.mesh(), /*with_offloaded=*/true)) > room);
}

bool is_loaded_encoder(const Component& component, const Engine& engine, const Options& options) {
  return (component.role == Role::TextEncoder || component.role == Role::ImageEncoder) &&
         !component.trains() && !is_streamed(component, engine, options);
}

Compiled::Trace text_trace(const Family& family) {
  return [&family](const NamedTensors& tokens) { return family.encode_text(tokens); };
}

}  // namespace

TextEncoders::TextEncoders(Engine& engine, const Family& family)
    : engine_(&engine), family_(&family), whole_(engine, "encode_text", text_trace(family)) {
  for (const Component& component : family.components())
    if (is_streamed(component, engine, family.options())) streamed_.push_back(&component);
}

std::vector<Arrays> TextEncoders::operator()(std::vector<Arrays> batches) {
  for (Arrays& batch : batches) batch = family_->trimmed(batch);
  if (streamed_.empty()) {
    for (Arrays& batch : batches) batch = whole_(batch);
    return batches;
  }
  std::vector<StreamedWeights> weights;
  weights.reserve(streamed_.size());
  for (const Component* component : streamed_)
    weights.emplace_back(&component->parameters, component->stored());
  return run_streamed(*engine_, text_trace(*family_), weights, batches);
}

Footprint weights_of_encoders(const Engine& engine, const Family& family) {
  Footprint footprint;
  for (const Component& component : family.components())
    if (is_loaded_encoder(component, engine, family.options()))
      footprint.buffers.merge(weights_of(component, engine.mesh()).buffers);
  return footprint;
}

Footprint weights_of(Role role, const Engine& engine, const Family& family) {
  Footprint footprint;
  for (const Component& component : family.components())
    if (component.role == role) footprint.buffers.merge(weights_of(component, engine.mesh()).buffers);
  return footprint;
}

Index streamed_bytes(const Engine& engine, const Family& family) {
  Index bytes = 0;
  for (const Component& component : family.components())
    bytes += total_bytes(weights_of(component, engine.mesh(), /*with_offloaded=*/true)) -
             total_bytes(weights_of(component, engine.mesh()));
  return bytes;
}

void stream_denoiser_if_crowded(const Engine& engine, Family& family, Index room) {
  const Index bytes = total_bytes(weights_of(Role::Denoiser, engine, family));
  if (family.options().stream_weights || bytes <= room / 10 * 9) return;
  family.set_streamed([](const Component& component) { return component.role == Role::Denoiser; }, true);
  if (streamed_bytes(engine, family) > 0)
    log::info("Memory: the denoiser takes {} of {} on each device, so it is streamed.", describe_bytes(bytes),
              describe_bytes(room));
}

void offload_encoders(const Engine& engine, Family& family, bool offloaded) {
  const Options& options = family.options();
  const auto is_outside_step = [&](const Component& component) {
    return is_loaded_encoder(component, engine, options) &&
           (component.role != Role::TextEncoder || !options.train_text_encoder);
  };
  family.set_streamed(is_outside_step, offloaded);
}

void load_frozen(Engine& engine, const Family& family, std::initializer_list<Role> roles) {
  for (const Component& component : family.components()) {
    if (component.trains() || !std::ranges::contains(roles, component.role) ||
        is_streamed(component, engine, family.options()))
      continue;
    enter_phase("loading " + component.parameters.model());
    component.load(engine, 0);
  }
}

void release_frozen(Engine& engine, const Family& family, std::initializer_list<Role> roles) {
  for (const Component& component : family.components())
    if (!component.trains() && std::ranges::contains(roles, component.role))
      component.parameters.release(engine);
}

}  // namespace brume
