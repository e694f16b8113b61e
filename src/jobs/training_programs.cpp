#include "jobs/training_programs.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/phase.h"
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

TrainingPrograms::TrainingPrograms(Engine& engine, Family& family, const Options& options)
    : engine_(&engine),
      family_(&family),
      options_(&options),
      layout_(family, options),
      batch_(brume::batch_size(options, engine.mesh())),
      optimizer_(engine, trained_models(family), optimizer_settings(options)) {
  std::ignore = MemoryPlan{.remat = options.remat_policy}.policy(options);  // which checks its names
  const Mesh mesh = engine.mesh();
  check_batch(options, mesh, batch_);
  if (options.class_prompt) batch_ *= 2;
  check_divides(mesh, TensorParallel, head_counts(family), "heads");
  const Shape latents = layout_.latents(layout_.frame());
  check_divides(mesh, Context, {element_count(latents) / latents.back()}, "tokens");
}

Index TrainingPrograms::own_rows() const {
  const HostShare share = engine_->share();
  return share.in_one_program ? batch_ / share.count : batch_;
}

void TrainingPrograms::adopt(const MemoryPlan& plan) {
  plan_ = plan;
  family_->set_streamed([](const Component& component) { return component.role == Role::Denoiser; },
                        plan.streams_denoiser);
  offload_encoders(engine_->local(), *family_, plan.offloads_encoders);
  gradients_ =
      std::make_unique<TrainStep>(*engine_, optimizer_, predictor(*family_, options_->train_text_encoder),
                                  options_->gradient_accumulation_steps, plan.policy(*options_));
}

Shape TrainingPrograms::latents_of(Extent bucket) const {
  Shape latents = layout_.latents(bucket);
  latents.insert(latents.begin(), batch_);
  return latents;
}

// On the low side, and without the minutes that XLA takes to give the exact figure.
Footprint TrainingPrograms::estimate(Extent bucket) const {
  std::unique_ptr<Graph> graph =
      gradients_->trace(latents_of(bucket), with_batch(layout_.conditioning(bucket), batch_));
  if (const std::optional<RematPolicy> policy = plan_.policy(*options_))
    graph = rematerialize(*graph, *policy);
  const Mesh mesh = engine_->mesh();
  Footprint footprint{.scratch = saved_bytes(*graph) / mesh.devices()};
  for (const auto& [name, x] : graph->inputs())
    if (const auto& input = std::get<op::Input>(x.node().op); !input.streamed)
      footprint.buffers[name] = mesh.shard_type(x.type(), mesh.sharding_of(x.shape(), input.axes)).bytes();
  return footprint;
}

Footprint TrainingPrograms::compile(const std::set<Extent>& buckets, Residents residents, Index room) {
  std::vector<Extent> sizes(std::from_range,
                            buckets);  // the larger first, so that a lack of memory shows at once
  std::ranges::stable_sort(sizes, std::greater{},
                           [&](Extent size) { return element_count(layout_.latents(size)); });
  enter_phase("compiling the update");
  const Footprint update = optimizer_.prepare();
  const auto with_the_rest = [&](const Footprint& step) {
    return combined(std::array{
        step, update, residents.encoders ? weights_of_encoders(engine_->local(), *family_) : Footprint{},
        residents.decoder ? weights_of_decoder(*engine_, *family_) : Footprint{}});
  };
  const auto compile_all = [&] {
    Footprint largest;
    for (const Extent bucket : sizes) {
      const Footprint need = with_the_rest(
          gradients_->prepare(latents_of(bucket), with_batch(layout_.conditioning(bucket), batch_))
              .footprint());
      if (total_bytes(need) > total_bytes(largest)) largest = need;
      if (total_bytes(largest) > room) break;
    }
    return largest;
  };
  const auto try_plan = [&](const MemoryPlan& plan) -> std::optional<Footprint> {
    adopt(plan);
    if (total_bytes(with_the_rest(estimate(sizes.front()))) > room) return std::nullopt;
    try {
      const Footprint need = compile_all();
      return total_bytes(need) <= room ? std::optional(need) : std::nullopt;
    } catch (const InputError&) {  // a TPU's compiler refuses what does not fit. Any other cause will come up
                                   // again.
      return std::nullopt;
    }
  };

  const std::vector<MemoryPlan> plans =
      memory_plans(*options_, residents.encoders, engine_->memory().capacity.has_value());
  std::optional<Footprint> need;
  for (auto plan = plans.begin(); !need && plan + 1 != plans.end(); ++plan) need = try_plan(*plan);
  if (!need) {
    adopt(plans.back());
    need = compile_all();
  }
  log::info("Memory: {} of {} on each device, with {}{}", describe_bytes(total_bytes(*need)),
            describe_bytes(room), plan_.describe(),
            plans.size() > 1 && total_bytes(*need) <= room ? ", the fastest setting that fits" : "");
  return *need;
}

void require_room(const Footprint& training, Index room, const Options& options) {
  if (total_bytes(training) <= room) return;
  using enum Options::Remat;
  const bool full = !options.trains_lora();
  const bool has_moments = options.optimizer != Options::Optimizer::Adafactor;
  std::string keys;
  for (const auto& [helps, advice] : std::initializer_list<std::pair<bool, const char*>>{
           {options.remat_policy != Auto && options.remat_policy != Full, "remat_policy=auto"},
           {!full && options.stream_weights == false, "stream_weights=true"},
           {options.offload_encoders == false, "offload_encoders=true"},
           {options.per_device_batch_size > 1,
            "a lower per_device_batch_size, with more gradient_accumulation_steps"},
           {full && has_moments, "optimizer=adafactor, or adamw8bit"},
           {full && options.weights_dtype == DType::F32, "weights_dtype=bfloat16"},
           {full && options.ema_decay, "ema_decay=0"},
           {full && options.gradient_accumulation_steps > 1, "gradient_accumulation_steps=1"},
           {full, "lora_rank=16, which trains a LoRA"},
           {!full && options.frozen_weights_dtype == Options::Frozen::Int8,
            "frozen_weights_dtype=bfloat16, which can be streamed"},
           {options.ici_fsdp_parallelism == 1, "ici_fsdp_parallelism=-1, with several devices"},
           {true, "a lower resolution"}})
    if (helps) keys += std::format("\n  {}", advice);
  fail<InputError>(
      "Out of device memory: training needs at least {} on each device, which has {} for it. These need "
      "less:{}",
      describe_bytes(total_bytes(training)), describe_bytes(room), keys);
}

}  // namespace brume
