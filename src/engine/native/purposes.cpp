#include "engine/native/purposes.h"

#include <algorithm>
#include <format>

#include "base/overloaded.h"
#include "graph/node_kinds.h"

namespace brume::native {
namespace {

struct Kind {
  std::string_view name;
  std::optional<int> weight_operand;
};

// Of the operations that have kernels of their own.
Kind kind_of(const Op& operation) {
  return std::visit(
      Overloaded{[](const op::MatMul&) { return Kind{"matmul", 1}; },
                 [](const op::Conv&) { return Kind{"conv", 1}; },
                 [](const op::ConvInputGrad&) { return Kind{"conv_input_grad", 1}; },
                 [](const op::ConvWeightGrad&) { return Kind{"conv_weight_grad"}; },
                 [](const op::Attention&) { return Kind{"attention"}; },
                 [](const op::AttentionGrad&) { return Kind{"attention_grad"}; },
                 [](const op::Norm&) { return Kind{"norm", 1}; },
                 [](const op::NormGrad&) { return Kind{"norm_grad", 1}; },
                 [](const op::Rotate&) { return Kind{"rotate"}; },
                 [](const op::Dequantize&) { return Kind{"dequantize", 0}; },
                 [](const op::RoundToFloat8&) { return Kind{"round_to_float8", 0}; },
                 [](const op::AdamW&) { return Kind{"adamw", op::AdamW::ScalarCount + 1}; },
                 [](const op::Gather&) { return Kind{"gather", 0}; },
                 [](const op::ScatterAdd&) { return Kind{"scatter_add"}; },
                 [](const op::Offload&) { return Kind{"fetch", 0}; }, [](const auto&) { return Kind{}; }},
      operation);
}

bool rearranges(const Node& node) { return is_any<op::Reshape, op::Transpose, op::Annotate>(node); }

// The input that `x` is another form of.
std::string buffer_behind(Tensor x) {
  const Node& node = x.node();
  if (const auto* input = std::get_if<op::Input>(&node.op)) return input->name;
  if (is_any<op::Barrier>(node)) return buffer_behind(node.operands[x.output()]);
  return is_conversion(node) || rearranges(node) ||
                 is_any<op::Offload, op::Dequantize, op::RoundToFloat8, op::Split>(node)
             ? buffer_behind(node.operands[0])
             : "";
}

// The input whose gradient `y` goes into, as the output "<group>/<that input>".
std::string buffer_ahead(const Lowering& lowering, Tensor y) {
  Graph& graph = y.graph();
  if (const std::optional<std::string> output = lowering.output_name(y)) {
    const std::string input = output->substr(output->find('/') + 1);
    return graph.inputs().contains(input) ? input : "";
  }
  if (lowering.users(y).size() != 1) return "";
  const Tensor next(graph, *lowering.users(y).begin(), 0);
  return rearranges(next.node()) || is_any<op::Map>(next.node()) ? buffer_ahead(lowering, next) : "";
}

}  // namespace

void set_purposes(const Lowering& lowering, Tensor y, std::span<Step> steps) {
  if (steps.empty()) return;
  const Node& node = y.node();
  const auto [name, weight_operand] = kind_of(node.op);
  std::string weight = node.origin.backward ? buffer_ahead(lowering, y) : "";
  if (weight.empty() && weight_operand) weight = buffer_behind(node.operands[*weight_operand]);
  for (Step& step : steps) {
    Purpose& purpose = step.purpose;
    purpose.origin = node.origin;
    purpose.weight = weight;
    if (!purpose.operation.empty()) continue;
    purpose.operation = name;
    purpose.flops = flop_count(node);
    if (purpose.flops > 0) {
      const auto first = std::ranges::find_if(step.reads, [](const View& view) { return view.slot >= 0; });
      purpose.shapes = std::format("{}{}, {} -> {}", name_of(first->dtype), node.operands[0].shape(),
                                   node.operands[1].shape(), y.shape());
    }
  }
}

}  // namespace brume::native
