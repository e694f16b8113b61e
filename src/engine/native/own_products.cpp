#include "engine/native/own_products.h"

#include <algorithm>

#include "engine/native/kernels/products/clip_winograd.h"
#include "engine/native/kernels/products/matmul.h"
#include "engine/native/kernels/products/winograd.h"

namespace brume::native {
namespace {

using kernels::WinogradForm;

bool suits_winograd(const Window& window, const Shape& weight) {
  const auto is_narrow = [](const Shape& pads) { return std::ranges::max(pads) <= 2; };
  return window.strides == Shape{1, 1} && weight[1] == 3 && weight[2] == 3 && is_narrow(window.pad_before) &&
         weight[0] % WinogradForm::kChannelUnit == 0 && weight[3] % WinogradForm::kChannelUnit == 0;
}

// Where it beats oneDNN: in float32 without AVX-512, and on thick bfloat16 matrices without tile registers.
// It copies b at each use, where oneDNN could pack a constant one once.
bool suits_matmul(const Cpu& cpu, const op::MatMul& op, const MatMulSizes& sizes, DType dtype,
                  bool packable) {
  // Fewer than the tokens of any caption or picture, so that programs do not repack each other's weights.
  constexpr Index kRowsThatHideCopying = 16;
  constexpr Index kUnit = kernels::MatMulForm::kUnit;
  constexpr Index kThinnest = 128;
  const auto [batch, m, n, k] = sizes;
  if (batch != 1 || n % kUnit != 0 || (op.transpose_a && m % kUnit != 0)) return false;
  if (dtype == DType::F32) return !cpu.has_avx512 && (!packable || m >= kRowsThatHideCopying);
  return cpu.suits_our_bfloat16 && !packable && (op.transpose_a || k % 2 == 0) &&
         std::min({m, n, k}) >= kThinnest;
}

kernels::Images images_of(Tensor x) { return {x.dim(0), x.dim(1), x.dim(2), x.dim(3)}; }

View workspace_for(Lowering& lowering, Index floats) {
  return lowering.plan().add_scratch({DType::F32, {lowering.target().cpu.threads, floats}});
}

// Our kernels take the weights as they are stored, and convert them on the way.
struct Operands {
  View input;
  View weights;
  View bias;  // of nothing, if there is none
};

Operands operands_of(Lowering& lowering, const Tensors& x, DType input) {
  return {lowering.dense(x[0], input), lowering.dense_as_stored(x[1]),
          x.size() > 2 ? lowering.dense(x[2]) : View{}};
}

void add_matmul(Lowering& lowering, const op::MatMul& op, const MatMulSizes& sizes, const Operands& operands,
                DType result) {
  const auto [a, b, bias] = operands;
  const View addend = lowering.take_addend();
  const View c = lowering.result(0, result);
  const kernels::MatMulForm form{sizes.m, sizes.n, sizes.k, op.transpose_a, op.transpose_b,
                                 a.dtype, b.dtype, c.dtype, addend.dtype,   lowering.target().cpu.threads};
  const View workspace = lowering.plan().add_scratch({DType::F32, {form.workspace()}});
  const auto run = [=](const Frame& frame) {
    kernels::matmul(form, {frame.at(a), frame.at(b), frame.at<float>(bias), frame.at(addend), frame.at(c),
                           frame.at<float>(workspace)});
  };
  lowering.plan().steps.push_back({{a, b, bias, addend}, {c, workspace}, run});
}

// What the 3x3 kernel sees of the images at each pixel of `y`, in the weights' order: [batch, height, width]
// by [3, 3, channels], or for the input's gradient by [channels, 3, 3].
View add_patches(Plan& plan, const View& images, const Window& window, Tensor y, bool adjoint) {
  const Shape& in = images.shape;
  Shape shape{y.dim(0), y.dim(1), y.dim(2), 3, 3};
  shape.insert(shape.end() - (adjoint ? 2 : 0), in[3]);
  const View patches = plan.add_scratch({DType::F32, shape});
  add_store(plan, Expression::of(0.0, DType::F32), patches);
  for (Index tap = 0; tap < 9; ++tap) {
    View from = *images.reshaped({in[0], in[1], in[2], 1, 1, in[3]});
    View to = adjoint ? patches.transposed({0, 1, 2, 4, 5, 3}) : patches;
    for (const int axis : {1, 2}) {
      const Index place = axis == 1 ? tap / 3 : tap % 3;
      const Index shift = (place - window.pad_before[axis - 1]) * (adjoint ? -1 : 1);
      const Index first = std::max<Index>(-shift, 0);
      const Index count = std::max<Index>(std::min(y.dim(axis), in[axis] - shift) - first, 0);
      from = from.sliced(axis, first + shift, count);
      to = to.sliced(axis, first, count).sliced(axis + 2, place, 1);
    }
    if (element_count(to.shape) > 0) add_store(plan, Expression::of(from), to);
  }
  return patches;
}

bool add_3x3(Lowering& lowering, const Window& window, const Tensors& x, Tensor y, bool adjoint) {
  // With so few, transforming the weights costs more than all the plain products.
  constexpr Index kFewPixels = 16;
  if (!suits_winograd(window, x[1].shape())) return false;
  const auto [input, weights, bias] = operands_of(lowering, x, DType::F32);
  const op::MatMul product{.transpose_b = !adjoint};
  const MatMulSizes sizes{1, y.size() / y.dim(3), y.dim(3), 9 * x[0].dim(3)};
  if (sizes.m <= kFewPixels &&
      suits_matmul(lowering.target().cpu, product, sizes, DType::F32, /*packable=*/false)) {
    const View patches = add_patches(lowering.plan(), input, window, y, adjoint);
    add_matmul(lowering, product, sizes, {patches, weights, bias}, DType::F32);
    return true;
  }
  const auto pad = [&](int axis) { return adjoint ? 2 - window.pad_before[axis] : window.pad_before[axis]; };
  WinogradForm form{images_of(x[0]), images_of(y), pad(0), pad(1), weights.dtype, adjoint};
  form.divide(lowering.target().cpu.threads, /*for_weights=*/false);
  const View output = lowering.result(0, DType::F32);
  const View workspace = workspace_for(lowering, form.workspace());
  const auto run = [=](const Frame& frame) {
    kernels::winograd(form, frame.at<float>(input), frame.at(weights), frame.at<float>(bias),
                      frame.at<float>(output), frame.at<float>(workspace));
  };
  lowering.plan().steps.push_back({{input, weights, bias}, {output, workspace}, run});
  return true;
}

// A convolution of pictures is one of clips that have a single frame.
kernels::ClipWinogradForm as_of_clips(const Window& window, const Tensors& x, Tensor y) {
  const bool of_clips = y.rank() == 5;
  const auto frames = [&](Tensor clips) { return of_clips ? clips.dim(1) : 1; };
  const auto frame = [](Tensor clips) {
    return kernels::Images{clips.dim(0), clips.dim(-3), clips.dim(-2), clips.dim(-1)};
  };
  return {.image = {frame(x[0]), frame(y), window.pad_before.rbegin()[1], window.pad_before.back()},
          .input_frames = frames(x[0]),
          .output_frames = frames(y),
          .kernel_frames = frames(x[1]),
          .pad_front = of_clips ? window.pad_before[0] : 0};
}

bool suits_clip_winograd(const Cpu& cpu, const Window& window, const Tensors& x, Tensor y, DType dtype) {
  // With fewer tiles, transforming the weights costs more than it saves.
  constexpr Index kFewestInClips = 48;
  constexpr Index kFewestInAPicture = 1024;
  if (y.rank() < 4 || y.rank() > 5 || element_count(window.strides) != 1 || x[1].dim(-3) != 3 ||
      x[1].dim(-2) != 3 || x[1].dim(-1) % kernels::ClipWinogradForm::kChannelUnit != 0)
    return false;
  const kernels::ClipWinogradForm form = as_of_clips(window, x, y);
  if (dtype == DType::BF16 && !cpu.suits_our_bfloat16) return false;
  if (y.rank() == 4) return dtype == DType::BF16 && form.tiles_in_frame() >= kFewestInAPicture;
  return form.kernel_frames == 3 && form.tiles() >= kFewestInClips;
}

}  // namespace

bool lower_with_own_kernel(Lowering& lowering, const op::Conv& op, const Tensors& x, Tensor y, DType dtype,
                           DType result) {
  if (!suits_clip_winograd(lowering.target().cpu, op.window, x, y, dtype)) return false;
  kernels::ClipWinogradForm form = as_of_clips(op.window, x, y);
  // A chunk of a clip and the frames before it are read where they lie, so they need never be joined.
  Tensors own = x;
  View earlier;
  const Node& source = x[0].node();
  if (const auto* joined = std::get_if<op::Concat>(&source.op);
      joined != nullptr && y.rank() == 5 && joined->axis == 1 && source.operands.size() == 2) {
    earlier = lowering.dense(source.operands[0]);
    own[0] = source.operands[1];
    form.input_frames -= form.earlier_frames = earlier.shape[1];
  }
  const auto [input, weights, bias] = operands_of(lowering, own, lowering.held(x[0].dtype()));
  form.image.weight_type = weights.dtype;
  form.input_type = input.dtype;
  form.output_type = result;
  form.threads = lowering.target().cpu.threads;
  const View output = lowering.result(0, result);
  const View workspace = lowering.plan().add_scratch({DType::F32, {form.workspace()}});
  const auto run = [=](const Frame& frame) {
    kernels::clip_winograd(form, {frame.at(earlier), frame.at(input), frame.at(weights),
                                  frame.at<float>(bias), frame.at(output), frame.at<float>(workspace)});
  };
  lowering.plan().steps.push_back({{earlier, input, weights, bias}, {output, workspace}, run});
  return true;
}

bool lower_with_own_kernel(Lowering& lowering, const op::MatMul& op, const Tensors& x, DType dtype,
                           DType result) {
  const MatMulSizes sizes = sizes_of(op, x[0].shape(), x[1].shape());
  const Cpu& cpu = lowering.target().cpu;
  if (!suits_matmul(cpu, op, sizes, dtype, lowering.packable_input(x[1], dtype) != nullptr)) return false;
  add_matmul(lowering, op, sizes, operands_of(lowering, x, dtype), result);
  return true;
}

bool lower_in_float32(Lowering& lowering, const op::Conv& op, const Tensors& x, Tensor y) {
  return add_3x3(lowering, op.window, x, y, /*adjoint=*/false);
}

bool lower_in_float32(Lowering& lowering, const op::ConvInputGrad& op, const Tensors& x, Tensor y) {
  return add_3x3(lowering, op.window, x, y, /*adjoint=*/true);
}

bool lower_in_float32(Lowering& lowering, const op::ConvWeightGrad& op, const Tensors& x, Tensor y) {
  if (!suits_winograd(op.window, y.shape())) return false;
  const View input = lowering.dense(x[0], DType::F32);
  const View dy = lowering.dense(x[1], DType::F32);
  WinogradForm form{images_of(x[0]), images_of(x[1]), op.window.pad_before[0], op.window.pad_before[1],
                    DType::F32};
  form.divide(lowering.target().cpu.threads, /*for_weights=*/true);
  if (form.chunks == 1 && lowering.is_output(y)) form.weight_type = y.dtype();
  const View gradient = form.parts == 1 ? lowering.result(0, form.weight_type)
                                        : lowering.plan().add_scratch({DType::F32, {form.parts, y.size()}});
  const View workspace = workspace_for(lowering, form.workspace());
  const auto run = [=](const Frame& frame) {
    kernels::winograd_weight_gradient(form, frame.at<float>(input), frame.at<float>(dy), frame.at(gradient),
                                      frame.at<float>(workspace));
  };
  lowering.plan().steps.push_back({{input, dy}, {gradient, workspace}, run});
  if (form.parts > 1) lowering.sum_result(0, gradient);
  return true;
}

}  // namespace brume::native
