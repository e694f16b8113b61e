#include "jobs/training_programs.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "config/spelling.h"
#include "engine/memory.h"
#include "jobs/encoders.h"
#include "jobs/hardware.h"

namespace brume {
namespace {

OptimizerSettings optimizer_settings(const Options& options) {
  return {.kind = static_cast<OptimizerSettings::Kind>(options.optimizer),
          .beta1 = options.adam_b1,
          .beta2 = options.adam_b2,
          .epsilon = options.adam_eps,
          .weight_decay = options.adam_weight_decay,
          .max_grad_norm = options.max_grad_norm > 0 ? std::optional(options.max_grad_norm) : std::nullopt,
          .ema_decay = options.ema_decay,
          .accumulates = options.gradient_accumulation_steps > 1,
          .seed = static_cast<std::uint64_t>(options.seed)};
}

RematPolicy custom_policy(const Options& options) {
  const std::vector<std::string> known{std::string(kBlockInputs),
                                       std::string(kProducts),
                                       "query_proj",
                                       "key_proj",
                                       "value_proj",
                                       "attn_output",
                                       "ffn_activation"};
  for (const auto* names : {&options.names_which_can_be_saved, &options.names_which_can_be_offloaded})
    for (const std::string& name : *names)
      if (!std::ranges::contains(known, name))
        fail<InputError>(
            "remat_policy=custom has no value named '{:.80}'. The nearest is {}, and the names are {}.", name,
            nearest_name(name, known), joined(known));
  return {options.names_which_can_be_saved, options.names_which_can_be_offloaded};
}

std::optional<RematPolicy> remat_policy(const Options& options) {
  switch (options.remat_policy) {
    using enum Options::Remat;
    case Auto:
    case None:
      return std::nullopt;
    case Full:
      return RematPolicy{};
    case SaveProducts:
      return RematPolicy{.saved = {std::string(kProducts)}};
    case OffloadProducts:
      return RematPolicy{.offloaded = {std::string(kProducts)}};
    case OffloadHiddenStates:
      return RematPolicy{.offloaded = {std::string(kBlockInputs), "attn_output"}};
    case Custom:
      break;
  }
  return custom_policy(options);
}

std::vector<const Parameters*> trained_models(const Family& family) {
  std::vector<const Parameters*> models;
  for (const Component& component : family.components())
    if (component.trains()) models.push_back(&component.parameters);
  return models;
}

void check_batch(const Options& options, const Mesh& mesh, Index batch) {
  if (!options.per_device_batch_size) return;
  const double each = *options.per_device_batch_size;
  const auto devices = static_cast<double>(mesh.devices());
  const double asked = each * devices;
  if (batch % mesh.batch_parts() == 0 && asked > 0.999) return;
  const double unit = static_cast<double>(mesh.batch_parts()) / devices;
  const double above = unit * (std::floor(each / unit) + 1);
  fail<InputError>(
      "per_device_batch_size={} on {} device{} makes a batch of {:g}, but data and fsdp parallelism need a "
      "multiple of {}. Try per_device_batch_size={:g}, or another multiple of {:g}.",
      each, mesh.devices(), mesh.devices() == 1 ? "" : "s", asked, mesh.batch_parts(), above, unit);
}

// `counts` are the model's, at each of its levels. A level that does not divide is computed by every device.
void check_divides(const Mesh& mesh, MeshAxis axis, const std::set<Index>& counts, std::string_view what) {
  const auto fits = [&](Index size) {
    return std::ranges::any_of(counts, [&](Index n) { return n % size == 0; });
  };
  if (counts.empty() || fits(mesh.sizes[axis])) return;
  Shape sizes;
  for (Index size = 1; size <= mesh.devices(); ++size)
    if (mesh.devices() % size == 0 && fits(size)) sizes.push_back(size);
  fail<InputError>(
      "A {0} parallelism of {1} does not divide the model's {2} ({3:n}). Set ici_{0}_parallelism to one of "
      "{4:n}.",
      kMeshAxisNames[axis], mesh.sizes[axis], what, counts, sizes);
}

std::set<Index> head_counts(const Family& family) {
  std::set<Index> counts;
  for (const Component& component : family.components())
    for (const Parameter& parameter : component.parameters.all())
      for (const AxisName& axis : parameter.buffer.axes)
        if (component.role == Role::Denoiser && axis.name == "heads") counts.insert(axis.units);
  return counts;
}

}  // namespace

TrainStep::Model predictor(const Family& family, bool encodes_text) {
  return [&family, encodes_text](const NamedTensors& inputs) {
    NamedTensors results = encodes_text ? family.encode_text(inputs) : NamedTensors{};
    NamedTensors conditioning = inputs;
    conditioning.insert_range(results);
    results["prediction"] = family.denoise(inputs.at("noisy_latents"), inputs.at("timesteps"), conditioning);
    return results;
  };
}

TrainingPrograms::TrainingPrograms(Engine& engine, const Family& family, const Options& options)
    : engine_(&engine),
      family_(&family),
      layout_(family, options),
      batch_(brume::batch_size(options, engine.mesh())),
      optimizer_(engine, trained_models(family), optimizer_settings(options)),
      gradients_(engine, optimizer_, predictor(family, options.train_text_encoder),
                 options.gradient_accumulation_steps, remat_policy(options)) {
  const Mesh mesh = engine.mesh();
  check_batch(options, mesh, batch_);
  if (options.class_prompt) batch_ *= 2;
  check_divides(mesh, TensorParallel, head_counts(family), "heads");
  const Shape latents = layout_.latents(layout_.frame());
  check_divides(mesh, Context, {element_count(latents) / latents.back()}, "tokens");
}

Footprint TrainingPrograms::compile(const std::set<Extent>& buckets, bool with_encoders) {
  std::vector<Extent> sizes(std::from_range, buckets);
  std::ranges::stable_sort(sizes, std::greater{},
                           [&](Extent size) { return element_count(layout_.latents(size)); });
  Footprint largest;
  for (const Extent bucket : sizes) {
    Shape latents = layout_.latents(bucket);
    latents.insert(latents.begin(), batch_);
    const Footprint step =
        gradients_.prepare(latents, with_batch(layout_.conditioning(bucket), batch_)).footprint();
    require_room(*engine_, step);
    if (total_bytes(step) > total_bytes(largest)) largest = step;
  }
  return combined(std::array{largest, optimizer_.prepare(),
                             with_encoders ? weights_of_encoders(*engine_, *family_) : Footprint{}});
}

void require_room(const Engine& engine, const Footprint& training) {
  const std::optional<Index> capacity = engine.memory().capacity;
  if (capacity && total_bytes(training) > *capacity)
    refuse_for_memory("training", total_bytes(training), capacity);
}

}  // namespace brume
