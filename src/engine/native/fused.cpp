// The fused operations, through our own kernels.
#include <algorithm>
#include <numeric>

#include "engine/native/kernels/adamw.h"
#include "engine/native/kernels/dequantize.h"
#include "engine/native/kernels/norm.h"
#include "engine/native/kernels/products/attention.h"
#include "engine/native/kernels/rotate.h"
#include "engine/native/lowering.h"

namespace brume::native {
namespace {

// The operands that attention and its gradient share.
struct AttentionInputs {
  kernels::AttentionForm form;
  View q, k, v, bias, lengths, workspace;

  // `blocks` is how many pieces one head's work can be cut into.
  AttentionInputs(Lowering& lowering, const op::Attention& op, const Tensors& x, Index blocks)
      : q(lowering.dense(x[0])), k(lowering.dense(x[1])), v(lowering.dense(x[2])) {
    if (op.has_bias) bias = lowering.dense(x[3]);
    if (op.has_lengths) lengths = lowering.dense(x[op.has_bias ? 4 : 3]);
    const Index threads = lowering.target().cpu.threads;
    form = {.dtype = q.dtype,
            .batch = q.shape[0],
            .queries = q.shape[1],
            .keys = k.shape[1],
            .heads = q.shape[2],
            .width = q.shape[3],
            .scale = op.scale,
            .causal = op.causal,
            .shared_bias = op.has_bias && bias.shape[0] == 1};
    // Heads are cut only if there are too few to keep the threads evenly busy.
    const Index heads = form.batch * form.heads;
    form.parts = heads >= 8 * threads ? 1 : std::min(threads / std::gcd(heads, threads), blocks);
    workspace = lowering.plan().add_scratch({DType::U32, {threads, kernels::attention_workspace(form)}});
  }

  [[nodiscard]] kernels::AttentionOperands at(const Frame& frame) const {
    return {frame.at(q),
            frame.at(k),
            frame.at(v),
            frame.at<float>(bias),
            frame.at<std::int32_t>(lengths),
            frame.at<float>(workspace)};
  }
};

kernels::NormForm form_of(const op::Norm& op, const View& x) { return {op, sizes_of(op, x.shape), x.dtype}; }

}  // namespace

void lower(Lowering& lowering, const op::Attention& op, const Tensors& x, const Tensors& /*y*/) {
  const AttentionInputs in(lowering, op, x, ceil_div(x[0].dim(1), kernels::kAttentionBlock));
  const View y = lowering.result(0, in.q.dtype);
  const View log_sums = lowering.result(1, DType::F32);
  const auto run = [=](const Frame& frame) {
    kernels::attention(in.form, in.at(frame), frame.at(y), frame.at<float>(log_sums));
  };
  lowering.plan().steps.push_back(
      {{in.q, in.k, in.v, in.bias, in.lengths}, {y, log_sums, in.workspace}, run});
}

void lower(Lowering& lowering, const op::AttentionGrad& op, const Tensors& x, const Tensors& /*y*/) {
  const AttentionInputs in(lowering, op.forward, x, ceil_div(x[1].dim(1), kernels::kAttentionBlock));
  const View y = lowering.dense(*(x.end() - 3));
  const View log_sums = lowering.dense(*(x.end() - 2));
  const View dy = lowering.dense(x.back());
  const View dq = in.form.parts == 1
                      ? lowering.result(0, y.dtype)
                      : lowering.plan().add_scratch({DType::F32, {in.form.parts, x[0].size()}});
  const View dk = lowering.result(1, y.dtype);
  const View dv = lowering.result(2, y.dtype);
  const auto run = [=](const Frame& frame) {
    kernels::attention_gradient(
        in.form, in.at(frame),
        {frame.at(y), frame.at<float>(log_sums), frame.at(dy), frame.at(dq), frame.at(dk), frame.at(dv)});
  };
  lowering.plan().steps.push_back(
      {{in.q, in.k, in.v, in.bias, in.lengths, y, log_sums, dy}, {dq, dk, dv, in.workspace}, run});
  if (in.form.parts > 1) lowering.sum_result(0, dq);
}

void lower(Lowering& lowering, const op::Norm& op, const Tensors& x, const Tensors& /*y*/) {
  const std::vector in{lowering.dense(x[0]), lowering.dense(x[1]), lowering.dense(x[2])};
  const kernels::NormForm form = form_of(op, in[0]);
  const std::vector out{lowering.result(0, form.dtype), lowering.result(1, DType::F32),
                        lowering.result(2, DType::F32),
                        lowering.plan().add_scratch({DType::F32, {form.workspace()}})};
  const auto run = [=](const Frame& frame) {
    kernels::norm(form,
                  {frame.at(in[0]), frame.at<float>(in[1]), frame.at<float>(in[2]), frame.at<float>(out[1]),
                   frame.at<float>(out[2]), frame.at<float>(out[3])},
                  frame.at(out[0]));
  };
  lowering.plan().steps.push_back({in, out, run});
}

void lower(Lowering& lowering, const op::NormGrad& op, const Tensors& x, const Tensors& /*y*/) {
  std::vector<View> in;
  for (const Tensor operand : x) in.push_back(lowering.dense(operand));
  const kernels::NormForm form = form_of(op.forward, in[0]);
  const View dx = lowering.result(0, form.dtype);
  const View workspace = lowering.plan().add_scratch({DType::F32, {form.workspace()}});
  const auto run = [=](const Frame& frame) {
    const auto floats = [&](int i) { return frame.at<float>(in[i]); };
    kernels::norm_gradient(
        form, {frame.at(in[0]), floats(1), floats(2), floats(3), floats(4), frame.at<float>(workspace)},
        frame.at(in[5]), frame.at(dx));
  };
  lowering.plan().steps.push_back({in, {dx, workspace}, run});
  const View sums = View::dense(workspace.slot, {DType::F32, {form.blocks(), 2, form.sizes.channels}});
  for (const int i : {0, 1}) lowering.sum_result(1 + i, sums.sliced(1, i, 1));
}

void lower(Lowering& lowering, const op::Rotate& op, const Tensors& x, const Tensors& /*y*/) {
  const View input = lowering.dense(x[0]);
  const View turns = lowering.dense(x[1]);
  const View y = lowering.result(0, input.dtype);
  const auto run = [=, type = y.type()](const Frame& frame) {
    kernels::rotate(type, op.conjugate, frame.at(input), frame.at<float>(turns), frame.at(y));
  };
  lowering.plan().steps.push_back({{input, turns}, {y}, run});
}

void lower(Lowering& lowering, const op::Dequantize& /*op*/, const Tensors& x, const Tensors& y) {
  const View codes = lowering.dense(x[0], DType::U8);
  const View steps = lowering.dense(x[1], DType::BF16);
  const View values = lowering.result(0, y[0].dtype());
  const auto run = [=, type = values.type(), blocks = x[1].size()](const Frame& frame) {
    kernels::dequantize(type, blocks, frame.at<std::uint8_t>(codes), frame.at<BFloat16>(steps),
                        frame.at(values));
  };
  lowering.plan().steps.push_back({{codes, steps}, {values}, run});
}

void lower(Lowering& lowering, const op::AdamW& op, const Tensors& x, const Tensors& y) {
  using enum op::AdamW::Scalar;
  std::vector<View> in;
  std::vector<View> out;
  for (const Tensor operand : x) in.push_back(lowering.dense(operand, operand.dtype()));
  for (const Tensor state : y) out.push_back(lowering.result(state.output(), state.dtype()));
  const auto run = [=, count = y[0].size()](const Frame& frame) {
    const auto scalar = [&](int i) { return *frame.at<float>(in[i]); };
    kernels::AdamWCall call{.op = op,
                            .apply = *frame.at<bool>(in[Apply]),
                            .key = *frame.at<std::uint32_t>(in[Key]),
                            .gradient_scale = scalar(GradientScale),
                            .step_size = scalar(StepSize),
                            .root_scale = scalar(RootScale),
                            .decay = scalar(Decay),
                            .average_rate = scalar(AverageRate),
                            .count = count,
                            .gradient_type = in[ScalarCount].dtype,
                            .state_type = out[0].dtype,
                            .gradient = frame.at(in[ScalarCount])};
    for (std::size_t i = 0; i < out.size(); ++i) {
      call.before.at(i) = frame.at(in[ScalarCount + 1 + i]);
      call.after.at(i) = frame.at(out[i]);
    }
    kernels::adamw(call);
  };
  lowering.plan().steps.push_back({in, out, run, true});
}

}  // namespace brume::native
