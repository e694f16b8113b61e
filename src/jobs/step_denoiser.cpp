#include "jobs/step_denoiser.h"

#include <algorithm>

#include "base/log.h"
#include "diffusion/magcache.h"
#include "graph/ops.h"
#include "jobs/pass_log.h"

namespace brume {
namespace {

// What the blocks last added to the tokens, which stays on the devices.
const op::Input kChange{.name = "denoise/change", .axes = {"batch", "tokens", ""}};

Tensor keep_change(Tensor tokens, const std::function<Tensor(Tensor)>& blocks) {
  const Tensor after = blocks(tokens);
  tokens.graph().output(kChange.name, after - tokens, kChange.axes);
  return after;
}

Tensor reuse_change(Tensor tokens, const std::function<Tensor(Tensor)>& /*blocks*/) {
  return tokens + tokens.graph().input(kChange, tokens.type());
}

Compiled::Trace trace_of(const Family& family, const Detour& detour) {
  return [&family, detour](const NamedTensors& in) {
    return NamedTensors{{"prediction", detour
                                           ? family.denoise_by(detour, in)
                                           : family.denoise(in.at("noisy_latents"), in.at("timesteps"), in)}};
  };
}

}  // namespace

StepDenoiser::StepDenoiser(Engine& engine, const Family& family, const Options& options, Index steps)
    : engine_(&engine),
      whole_(engine, "denoise", trace_of(family, options.use_magcache ? keep_change : Detour())),
      without_blocks_(engine, "denoise_without_blocks", trace_of(family, reuse_change)) {
  if (!options.use_magcache) return;
  skipped_ =
      MagCache{options.mag_ratios_base, options.magcache_thresh, options.magcache_k, options.retention_ratio}
          .skipped(steps);
  log::info("use_magcache skips the blocks at {} of {} steps.", std::ranges::count(skipped_, true), steps);
}

Array StepDenoiser::operator()(Arrays conditioning, const Array& latents, float timestep, Index step) {
  const Index rows = latents.shape().front();
  conditioning["noisy_latents"] = latents;
  conditioning["timesteps"] = Array::of({rows}, std::vector(rows, timestep));
  Compiled& program = !skipped_.empty() && skipped_.at(step) ? without_blocks_ : whole_;
  const PassTimer timer;
  const Array prediction = program(conditioning).at("prediction");
  timer.record("denoise", program.flops());
  if (step + 1 == std::ssize(skipped_)) engine_->release(kChange.name);
  return prediction;
}

}  // namespace brume
