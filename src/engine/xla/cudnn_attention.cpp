// cuDNN's fused attention, through the custom calls that XLA's GPU compiler builds kernels for.
#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>

#include "engine/xla/attention.h"

namespace brume::xla {
namespace {

using nlohmann::json;

// A product of operands [b, tokens, heads, d] and scores [b, heads, queries, keys].
json product(bool left_is_scores, int left_inner, int right_inner) {
  return {{"lhs_contracting_dimensions", {left_inner}},
          {"rhs_contracting_dimensions", {right_inner}},
          {"lhs_batch_dimensions", {0, left_is_scores ? 1 : 2}},
          {"rhs_batch_dimensions", {0, 2}}};
}

std::string configuration(const AttentionCall& call) {
  const Shape& q = call.x[0].shape();
  constexpr std::array kMasks{"NO_MASK", "CAUSAL", "PADDING", "PADDING_CAUSAL"};
  json config{{"algorithm", {{"math_type", "TENSOR_OP_MATH"}, {"workspace_size", 0}}},
              {"fmha_scale", call.form.scale},
              {"intermediate_tensor_shape",
               {{"element_type", "BF16"},
                {"dimensions", {q[0], q[2], q[1], call.keys()}},
                {"layout", {{"minor_to_major", {3, 2, 1, 0}}}},
                {"is_dynamic_dimension", {false, false, false, false}}}},
              {"is_flash_attention", true},
              {"mask_type", kMasks.at((call.form.causal ? 1 : 0) + (call.form.has_lengths ? 2 : 0))},
              {"max_seg_per_batch", 1}};
  if (call.is_backward()) {
    config["bmm1_grad_gemm1_dot_dimension_numbers"] = product(true, 2, 1);
    config["bmm1_grad_gemm2_dot_dimension_numbers"] = product(true, 3, 1);
    config["bmm2_grad_gemm1_dot_dimension_numbers"] = product(true, 2, 1);
    config["bmm2_grad_gemm2_dot_dimension_numbers"] = product(false, 3, 3);
  } else {
    config["bmm1_dot_dimension_numbers"] = product(false, 3, 3);
    config["bmm2_dot_dimension_numbers"] = product(true, 3, 1);
  }
  return json{{"cudnn_fmha_backend_config", config}}.dump();
}

std::string layout_text(const Axes& fastest_first) {
  return std::format("dense<{}> : tensor<{}xindex>", fastest_first, fastest_first.size());
}

std::string row_major_text(const TensorType& type) {
  Axes axes = axis_range(0, static_cast<int>(type.shape.size()));
  std::ranges::reverse(axes);
  return layout_text(axes);
}

}  // namespace

bool fits_cudnn(const Target& target, const AttentionCall& call) {
  const Index width = call.x[0].shape()[3];
  // A bias would have to be rounded to bfloat16, and the backward kernels need more than one token.
  return call.x[0].type.dtype == DType::BF16 && width % 8 == 0 && width <= target.widest_cudnn_head &&
         !call.form.has_bias && call.queries() > 1 && call.keys() > 1;
}

Values cudnn_attention(Lowering& lowering, const AttentionCall& call) {
  const Axes swap_heads{0, 2, 1, 3};
  Module& module = lowering.module();
  const Values& x = call.x;
  Values operands{x[0], x[1], x[2]};
  if (call.is_backward()) operands.append_range(std::array{*(x.end() - 2), x.back(), *(x.end() - 3)});
  if (call.form.has_lengths)
    operands.append_range(std::array{module.constant(static_cast<double>(call.queries()), x[3].type), x[3]});
  std::vector<std::string> operand_layouts;
  for (const Value& operand : operands) operand_layouts.push_back(row_major_text(operand.type));

  // Results are declared [b, heads, tokens, d], and lie in memory with the tokens first.
  Types types = call.result_types();
  types.push_back({DType::U8, {0}});  // the compiler sizes this workspace
  std::vector<std::string> result_layouts;
  for (TensorType& type : types) {
    if (type.shape.size() == 4) type.shape = permuted(type.shape, swap_heads);
    result_layouts.push_back(type.shape.size() == 4 ? layout_text({3, 1, 2, 0}) : row_major_text(type));
  }
  Values results = module.add(
      "custom_call", operands, types,
      std::format(
          R"(call_target_name = "__cudnn$fmhaSoftmax{}", api_version = 2 : i32, backend_config = {:?}, )"
          "operand_layouts = {::}, result_layouts = {::}",
          call.is_backward() ? "Backward" : "", configuration(call), operand_layouts, result_layouts));
  results.pop_back();
  for (Value& result : results)
    if (result.shape().size() == 4) result = module.transpose(result, swap_heads);
  return results;
}

}  // namespace brume::xla
