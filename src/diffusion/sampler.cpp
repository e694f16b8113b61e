#include "diffusion/sampler.h"

#include <utility>

#include "base/error.h"
#include "diffusion/flow.h"
#include "diffusion/samplers/method.h"

namespace brume {

std::optional<SamplerKind> sampler_of_class(std::string_view class_name) {
  constexpr std::string_view kFlax = "Flax";
  if (class_name.starts_with(kFlax)) class_name.remove_prefix(kFlax.size());
  if (class_name == "DDIMScheduler") return SamplerKind::Ddim;
  if (class_name == "PNDMScheduler") return SamplerKind::Pndm;
  if (class_name == "EulerDiscreteScheduler" || class_name == "FlowMatchEulerDiscreteScheduler")
    return SamplerKind::Euler;
  if (class_name == "DPMSolverMultistepScheduler") return SamplerKind::DpmSolver;
  if (class_name == "UniPCMultistepScheduler") return SamplerKind::UniPc;
  return std::nullopt;
}

Sampler make_sampler(SamplerKind kind, const ModelConfig& scheduler, Index steps, FlowSteps flow_steps) {
  using enum SamplerKind;
  if (FlowSchedule::is_named_by(scheduler) && kind != Euler && kind != UniPc) {
    fail<InputError>(
        "This is a flow-matching model, which the sampler {} cannot take. Set sampler to euler or unipc.",
        kSamplerNames.at(std::to_underlying(kind)));
  }
  switch (kind) {
    case Ddim:
      return samplers::ddim(scheduler, steps);
    case Pndm:
      return samplers::pndm(scheduler, steps);
    case Euler:
      return samplers::euler(scheduler, steps, flow_steps);
    case DpmSolver:
      return samplers::dpm_solver(scheduler, steps);
    case UniPc:
      return samplers::unipc(scheduler, steps);
  }
  std::unreachable();
}

}  // namespace brume
