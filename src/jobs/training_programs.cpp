#include "jobs/training_programs.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/phase.h"
#include "base/problems.h"
#include "base/time_spent.h"
#include "engine/memory.h"
#include "jobs/batch_axis.h"
#include "jobs/encoders.h"
#include "jobs/hardware.h"
#include "jobs/working_memory.h"

namespace brume {
namespace {

OptimizerSettings optimizer_settings(const Options& options) {
  using enum OptimizerSettings::Kind;
  using Named = Options::Optimizer;
  const std::map<Named, OptimizerSettings::Kind> kinds{{Named::AdamW, AdamW},
                                                       {Named::AdamW8Bit, AdamW8Bit},
                                                       {Named::Adafactor, Adafactor},
                                                       {Named::Prodigy, Prodigy}};
  return {.kind = kinds.at(options.optimizer),
          .beta1 = options.adam_b1,
          .beta2 = options.adam_b2,
          .epsilon = options.adam_eps,
          .weight_decay = options.adam_weight_decay,
          .max_grad_norm = options.max_grad_norm > 0 ? std::optional(options.max_grad_norm) : std::nullopt,
          .max_grad_value = options.max_grad_value,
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
  if (mesh.devices() == 1)
    fail<InputError>(
        "per_device_batch_size={} is for several devices that share a sample, and there is one. Try "
        "per_device_batch_size={:g}, or another whole number.",
        each, above);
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

// Evaluation and previews trace the same layers, and are to show the model as it will be used.
TrainStep::Model while_learning(Family& family, TrainStep::Model model) {
  return [&family, model = std::move(model)](const NamedTensors& inputs) {
    const Family::Learning learning(family);
    return model(inputs);
  };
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
  if (options.class_prompt) batch_ *= 2;
  if (options.quantization != Options::Quantization::None && head_counts(family).empty())
    fail<InputError>(
        "quantization is for attention and feed-forward layers, and this model has none. Leave it unset.");
}

bool TrainingPrograms::check_mesh(Problems& problems) const {
  const Mesh mesh = engine_->mesh();
  const Shape latents = layout_.latents(layout_.frame());
  return std::min(
      {problems.attempt("mesh", [&] { check_batch(*options_, mesh, brume::batch_size(*options_, mesh)); }),
       problems.attempt("mesh", [&] { check_divides(mesh, TensorParallel, head_counts(*family_), "heads"); }),
       problems.attempt("mesh", [&] {
         check_divides(mesh, Context, {element_count(latents) / latents.back()}, "tokens");
       })});
}

Index TrainingPrograms::own_rows() const {
  const HostShare share = engine_->share();
  return share.in_one_program ? ceil_div(batch_, share.count) : batch_;
}

std::unique_ptr<TrainStep> TrainingPrograms::step_by(const MemoryPlan& plan) {
  family_->set_streamed([](const Component& component) { return component.role == Role::Denoiser; },
                        plan.streams_denoiser);
  offload_encoders(engine_->local(), *family_, plan.offloads_encoders);
  TrainStep::Model model = while_learning(*family_, predictor(*family_, options_->train_text_encoder));
  return std::make_unique<TrainStep>(*engine_, optimizer_, std::move(model),
                                     options_->gradient_accumulation_steps, plan.policy(*options_));
}

Shape TrainingPrograms::latents_of(Extent bucket) const {
  Shape latents = layout_.latents(bucket);
  latents.insert(latents.begin(), batch_);
  return latents;
}

std::unique_ptr<Graph> TrainingPrograms::trace(const TrainStep& step, const MemoryPlan& plan,
                                               Extent bucket) const {
  std::unique_ptr<Graph> graph =
      step.trace(latents_of(bucket), with_batch(layout_.conditioning(bucket), batch_));
  const std::optional<RematPolicy> policy = plan.policy(*options_);
  return policy ? rematerialize(*graph, *policy) : std::move(graph);
}

// On the low side, and without the minutes that XLA takes to give the exact figure.
Footprint TrainingPrograms::estimate(const TrainStep& step, const MemoryPlan& plan, Extent bucket) const {
  const std::unique_ptr<Graph> graph = trace(step, plan, bucket);
  const Mesh mesh = engine_->mesh();
  Footprint footprint{.scratch = saved_bytes(*graph) / mesh.devices()};
  for (const auto& [name, x] : graph->inputs())
    if (const auto& input = std::get<op::Input>(x.node().op); !input.streamed)
      footprint.buffers[name] = mesh.shard_type(x.type(), mesh.sharding_of(x.shape(), input.axes)).bytes();
  return footprint;
}

Footprint TrainingPrograms::with_the_rest(const Footprint& step, Index encoding) {
  Footprint encoders = keeps_encoders_ ? weights_of_encoders(engine_->local(), *family_) : Footprint{};
  encoders.scratch = encoding;
  return combined(std::array{step, optimizer_.prepare(), encoders});
}

void TrainingPrograms::compile(const std::set<Extent>& buckets, bool keeps_encoders, Index room) {
  keeps_encoders_ = keeps_encoders;
  room_ = room;
  plans_ = memory_plans(*options_, keeps_encoders, engine_->memory().capacity.has_value());
  std::vector<Extent> sizes(std::from_range, buckets);
  std::ranges::stable_sort(sizes, std::greater{},
                           [&](Extent size) { return element_count(layout_.latents(size)); });
  enter_phase("compiling the update");
  optimizer_.prepare();
  for (const Extent bucket : sizes)
    if (total_bytes(need_) <= room) gradients(bucket);
}

// Each bucket's plan depends on no other's, so a stream gets the same wherever it is resumed.
TrainStep& TrainingPrograms::gradients(Extent bucket) {
  if (steps_.contains(bucket)) return *steps_.at(bucket);
  const Timed timed(Activity::Compiling);
  const Index rows = ceil_div(own_rows(), engine_->local().mesh().batch_parts());
  const Index encoding = keeps_encoders_ ? memory_to_encode(*family_, bucket, rows) : 0;
  std::unique_ptr<TrainStep> step;
  Footprint need;
  const auto fits = [&](const MemoryPlan& plan) {
    const bool is_last = &plan == &plans_.back();
    step = step_by(plan);
    need = with_the_rest(estimate(*step, plan, bucket), encoding);
    if (!is_last && total_bytes(need) > room_) return false;
    // The buffers are known exactly. Where they alone are too much, the refusal need not wait for XLA.
    if (engine_->memory().capacity && total_bytes({need.buffers}) > room_) return true;
    try {
      need = with_the_rest(
          step->prepare(latents_of(bucket), with_batch(layout_.conditioning(bucket), batch_)).footprint(),
          encoding);
    } catch (const InputError&) {
      if (is_last) throw;
      return false;  // a TPU's compiler refuses what does not fit. Any other cause will come up again.
    }
    return is_last || total_bytes(need) <= room_;
  };
  const MemoryPlan plan = chosen_[bucket] = *std::ranges::find_if(plans_, fits);
  if (total_bytes(need) > total_bytes(need_)) {
    need_ = need;
    log::info("Memory: {} of {} on each device, with {}{}", describe_bytes(total_bytes(need)),
              describe_bytes(room_), plan.describe(),
              plans_.size() > 1 && total_bytes(need) <= room_ ? ", the fastest setting that fits" : "");
  }
  std::erase_if(plans_, [&](const MemoryPlan& other) {
    return other.streams_denoiser != plan.streams_denoiser ||
           other.offloads_encoders != plan.offloads_encoders;
  });
  return *(steps_[bucket] = std::move(step));
}

double TrainingPrograms::flops(Extent bucket) { return flop_count(*trace(gradients(bucket), {}, bucket)); }

double TrainingPrograms::executed_flops(Extent bucket) {
  const TrainStep& step = gradients(bucket);
  return flop_count(*trace(step, chosen_.at(bucket), bucket));
}

void TrainingPrograms::require_room() const {
  if (total_bytes(need_) > room_) refuse_training(total_bytes(need_), room_, *options_);
}

}  // namespace brume
