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

[[nodiscard]] inline Choices<Options::Attention> choices(Options::Attention) {
  using enum Options::Attention;
  return {{Flash,
           "flash",
           {"auto", "cudnn_flash_te", "tokamax_flash", "ulysses", "ulysses_custom", "ulysses_custom_fixed_m",
            "ulysses_ring", "ulysses_ring_custom", "ulysses_ring_custom_fixed_m", "ulysses_ring_custom_bidir",
            "ulysses_custom_fixed_m_per_q_block", "ulysses_ring_custom_fixed_m_per_q_block"}},
          {Ring, "ring", {"tokamax_ring", "tokamax_ring_custom"}},
          {Blockwise, "blockwise"},
          {DotProduct, "dot_product"}};
}

[[nodiscard]] inline Choices<Options::BiasStrategy> choices(Options::BiasStrategy) {
  using enum Options::BiasStrategy;
  return {{None, "none"}, {Earlier, "earlier"}, {Later, "later"}, {Range, "range"}};
}

[[nodiscard]] inline Choices<Options::DatasetType> choices(Options::DatasetType) {
  using enum Options::DatasetType;
  return {{Auto, "auto"},   {Folder, "folder"},       {Hf, "hf"},        {Tf, "tf"}, {TfRecord, "tfrecord"},
          {Grain, "grain"}, {Synthetic, "synthetic"}, {Shapes, "shapes"}};
}

[[nodiscard]] inline Choices<Options::Engine> choices(Options::Engine) {
  using enum Options::Engine;
  return {{Auto, "auto"}, {Native, "native"}, {Xla, "xla"}};
}

[[nodiscard]] inline Choices<Options::Frozen> choices(Options::Frozen) {
  using enum Options::Frozen;
  return {{Float32, "float32", {"fp32"}}, {Bfloat16, "bfloat16", {"bf16"}}, {Int8, "int8", {"8bit"}}};
}

[[nodiscard]] inline Choices<Options::Quantization> choices(Options::Quantization) {
  using enum Options::Quantization;
  return {{None, "none", {""}}, {Float8, "fp8", {"float8", "fp8_full"}}};
}

[[nodiscard]] inline Choices<Options::Hardware> choices(Options::Hardware) {
  using enum Options::Hardware;
  return {{Auto, "auto"}, {Cpu, "cpu"}, {Gpu, "gpu"}, {Tpu, "tpu"}};
}

[[nodiscard]] inline Choices<Options::LrSchedule> choices(Options::LrSchedule) {
  using enum Options::LrSchedule;
  return {{Constant, "constant"}, {Cosine, "cosine"}, {Linear, "linear"}};
}

[[nodiscard]] inline Choices<Options::Optimizer> choices(Options::Optimizer) {
  using enum Options::Optimizer;
  return {{AdamW, "adamw"},
          {AdamW8Bit, "adamw8bit", {"adamw_8bit"}},
          {Adafactor, "adafactor"},
          {Prodigy, "prodigy"}};
}

[[nodiscard]] inline Choices<Options::Prediction> choices(Options::Prediction) {
  using enum Options::Prediction;
  return {{Epsilon, "epsilon"}, {V, "v_prediction", {"v"}}};
}

[[nodiscard]] inline Choices<Options::Precision> choices(Options::Precision) {
  using enum Options::Precision;
  return {{Default, "default"}, {High, "high"}, {Highest, "highest"}};
}

[[nodiscard]] inline Choices<Options::RecordFormat> choices(Options::RecordFormat) {
  using enum Options::RecordFormat;
  return {{TfRecord, "tfrecord"}, {ArrayRecord, "array_record", {"arrayrecord"}}};
}

[[nodiscard]] inline Choices<Options::Remat> choices(Options::Remat) {
  using enum Options::Remat;
  return {{Auto, "auto"},
          {None, "none"},
          {Full, "full"},
          {SaveProducts, "matmul_without_batch", {"flux_optimized"}},
          {OffloadProducts, "offload_matmul_without_batch"},
          {OffloadHiddenStates, "hidden_state_with_offload"},
          {Custom, "custom"}};
}

[[nodiscard]] inline Choices<Options::Sampler> choices(Options::Sampler) {
  using enum Options::Sampler;
  return {
      {Ddim, "ddim", {"DDIMScheduler", "FlaxDDIMScheduler"}},
      {Pndm, "pndm", {"PNDMScheduler", "FlaxPNDMScheduler"}},
      {Euler,
       "euler",
       {"EulerDiscreteScheduler", "FlaxEulerDiscreteScheduler", "FlowMatchEulerDiscreteScheduler"}},
      {DpmSolver, "dpm++", {"dpmsolver++", "DPMSolverMultistepScheduler", "FlaxDPMSolverMultistepScheduler"}},
      {UniPc, "unipc", {"UniPCMultistepScheduler", "FlaxUniPCMultistepScheduler"}}};
}

[[nodiscard]] inline Choices<Options::Spacing> choices(Options::Spacing) {
  using enum Options::Spacing;
  return {{Leading, "leading"}, {Trailing, "trailing"}, {Linspace, "linspace"}};
}

[[nodiscard]] inline Choices<Options::TimestepSampling> choices(Options::TimestepSampling) {
  using enum Options::TimestepSampling;
  return {{Uniform, "uniform"},
          {LogitNormal, "logit_normal", {"logit-normal", "sigmoid"}},
          {ResolutionShifted, "resolution_shifted", {"resolution-shifted", "flux_shift"}},
          {UniformShifted, "uniform_shifted", {"uniform-shifted", "shift"}}};
}

}  // namespace brume
