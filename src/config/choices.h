#pragma once

#include <string>
#include <vector>

#include "config/options.h"

// How the values of the options' enumerations are spelt. Letter case does not matter.
namespace brume {

template <class Enum>
struct Choice {
  Enum value;
  std::string name;
  std::vector<std::string> other_names;
};

template <class Enum>
using Choices = std::vector<Choice<Enum>>;

// The argument only selects the overload.
[[nodiscard]] inline Choices<bool> choices(bool) {
  return {{true, "true", {"yes", "on", "1"}}, {false, "false", {"no", "off", "0"}}};
}

[[nodiscard]] inline Choices<DType> choices(DType) {
  return {{DType::F32, "float32", {"fp32"}}, {DType::BF16, "bfloat16", {"bf16"}}};
}

[[nodiscard]] inline Choices<Options::BiasStrategy> choices(Options::BiasStrategy) {
  using enum Options::BiasStrategy;
  return {{None, "none"}, {Earlier, "earlier"}, {Later, "later"}, {Range, "range"}};
}

[[nodiscard]] inline Choices<Options::DatasetType> choices(Options::DatasetType) {
  using enum Options::DatasetType;
  return {{Auto, "auto"}, {Folder, "folder"}, {Synthetic, "synthetic"}, {Shapes, "shapes"}};
}

[[nodiscard]] inline Choices<Options::Engine> choices(Options::Engine) {
  using enum Options::Engine;
  return {{Auto, "auto"}, {Native, "native"}, {Xla, "xla"}};
}

[[nodiscard]] inline Choices<Options::Hardware> choices(Options::Hardware) {
  using enum Options::Hardware;
  return {{Auto, "auto"}, {Cpu, "cpu"}, {Gpu, "gpu"}, {Tpu, "tpu"}};
}

[[nodiscard]] inline Choices<Options::LrSchedule> choices(Options::LrSchedule) {
  using enum Options::LrSchedule;
  return {{Constant, "constant"}, {Cosine, "cosine"}, {Linear, "linear"}};
}

[[nodiscard]] inline Choices<Options::Prediction> choices(Options::Prediction) {
  using enum Options::Prediction;
  return {{Epsilon, "epsilon"}, {V, "v_prediction", {"v"}}};
}

[[nodiscard]] inline Choices<Options::Sampler> choices(Options::Sampler) {
  using enum Options::Sampler;
  return {{Ddim, "ddim", {"DDIMScheduler", "FlaxDDIMScheduler"}},
          {Pndm, "pndm", {"PNDMScheduler", "FlaxPNDMScheduler"}},
          {Euler, "euler", {"EulerDiscreteScheduler", "FlaxEulerDiscreteScheduler"}},
          {DpmSolver,
           "dpm++",
           {"dpmsolver++", "DPMSolverMultistepScheduler", "FlaxDPMSolverMultistepScheduler"}}};
}

[[nodiscard]] inline Choices<Options::Spacing> choices(Options::Spacing) {
  using enum Options::Spacing;
  return {{Leading, "leading"}, {Trailing, "trailing"}, {Linspace, "linspace"}};
}

}  // namespace brume
