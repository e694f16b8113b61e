#include "jobs/memory_plan.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/host_memory.h"
#include "config/spelling.h"
#include "config/values.h"
#include "engine/memory.h"

namespace brume {
namespace {

std::vector<bool> settings_of(std::optional<bool> asked, bool applies) {
  if (!applies) return {false};
  return asked ? std::vector{*asked} : std::vector{false, true};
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

}  // namespace

std::optional<RematPolicy> MemoryPlan::policy(const Options& options) const {
  switch (remat) {
    using enum Options::Remat;
    case Auto:
    case None:
      if (streams_denoiser)
        return RematPolicy{.saved = {std::string(kActivations)}};  // weights are fetched again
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

std::string MemoryPlan::describe() const {
  return std::format("remat_policy={} stream_weights={}{}", Codec<Options::Remat>::write(remat),
                     streams_denoiser, offloads_encoders ? " offload_encoders=true" : "");
}

std::vector<MemoryPlan> memory_plans(const Options& options, bool keeps_encoders, bool on_accelerator) {
  using enum Options::Remat;
  const bool chooses = options.remat_policy == Auto;
  const bool can_stream = options.trains_lora() && options.frozen_weights_dtype != Options::Frozen::Int8;
  std::vector<MemoryPlan> plans;
  for (const bool streams : settings_of(options.stream_weights, can_stream))
    for (const bool offloads : settings_of(options.offload_encoders, keeps_encoders))
      for (const Options::Remat remat :
           chooses ? std::vector{None, SaveProducts, Full} : std::vector{options.remat_policy})
        plans.emplace_back(remat, offloads, streams);
  if (chooses && on_accelerator) {
    plans.push_back(plans.back());
    plans.back().remat = OffloadHiddenStates;
  }
  return plans;
}

void refuse_training(Index needed, Index room, const Options& options) {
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
      describe_bytes(needed), describe_bytes(room), keys);
}

Index host_room(Index processes) {
  constexpr Index kProgram = 600'000'000;  // its code, its compiled kernels and the batches on their way
  const Index share = host_memory_limit() / processes;
  return share - std::min(kProgram + (share / 12), share / 3);
}

Index device_room(const Engine& engine, const Options& options, Index processes) {
  const std::optional<Index> capacity = engine.memory().capacity;
  if (!options.memory_limit_gb) return capacity ? *capacity : host_room(processes) / engine.mesh().devices();
  const auto asked = static_cast<Index>(*options.memory_limit_gb * 1e9);
  return std::min(asked, capacity.value_or(asked));
}

}  // namespace brume
