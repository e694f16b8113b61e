// Matrix products and convolutions, through oneDNN.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "engine/native/own_products.h"
#include "engine/native/packing.h"

namespace brume::native {
namespace {

using Layout = dnnl::memory::desc;
using dnnl::memory;

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

Layout layout_of(DType dtype, const Shape& shape, const Shape& strides) {
  return {shape, dtype == DType::BF16 ? memory::data_type::bf16 : memory::data_type::f32, strides};
}

Layout any_layout(const Layout& like) {
  return {like.get_dims(), like.get_data_type(), memory::format_tag::any};
}

// oneDNN lists the channels second, wherever they lie in memory.
Layout channels_last_layout(DType dtype, Shape shape) {
  Shape strides = row_major_strides(shape);
  for (Shape* list : {&shape, &strides}) std::rotate(list->begin() + 1, list->end() - 1, list->end());
  return layout_of(dtype, shape, strides);
}

Layout matrices_layout(DType dtype, Index batch, Index rows, Index columns, bool transposed) {
  const Index row_stride = transposed ? 1 : columns;
  const Index column_stride = transposed ? rows : 1;
  if (batch == 1) return layout_of(dtype, {rows, columns}, {row_stride, column_stride});
  return layout_of(dtype, {batch, rows, columns}, {rows * columns, row_stride, column_stride});
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_deterministic(true);
  return attributes;
}

DType operand_type(const Lowering& lowering, Tensor x) {
  return lowering.target().cpu.multiplies_bfloat16 ? lowering.held(x.dtype()) : DType::F32;
}

// The gradient of a float32 weight is not rounded on its way there.
DType result_type(const Lowering& lowering, Tensor y) {
  return lowering.is_only_widened(y) ? DType::F32 : operand_type(lowering, y);
}

View scratch_for(Plan& plan, const Layout& layout) {
  return plan.add_scratch({DType::U8, {static_cast<Index>(layout.get_size())}});
}

struct Argument {
  int role;
  View view;  // of nothing, if the argument is absent
  Layout layout;
};

enum class Scratchpad : std::uint8_t { AsFound, Zeroed };

// The last argument is the one that is written.
void add_call(Plan& plan, const dnnl::primitive_desc_base& description, std::vector<Argument> arguments,
              Scratchpad start = Scratchpad::AsFound) {
  const Layout scratchpad = description.scratchpad_desc();
  Step step{.writes = {arguments.back().view, scratch_for(plan, scratchpad)}};
  for (std::size_t i = 0; i + 1 < arguments.size(); ++i) step.reads.push_back(arguments[i].view);
  arguments.push_back({DNNL_ARG_SCRATCHPAD, step.writes[1], scratchpad});
  std::erase_if(arguments, [](const Argument& argument) { return argument.view.slot < 0; });

  std::unordered_map<int, memory> memories;
  for (const Argument& argument : arguments)
    memories[argument.role] = {argument.layout, onednn_engine(), nullptr};
  step.run = [primitive = dnnl::primitive(description.get()), arguments, memories, start,
              pad = step.writes[1]](const Frame& frame) {
    if (start == Scratchpad::Zeroed) std::fill_n(frame.at(pad), pad.type().bytes(), std::byte{});
    for (const Argument& argument : arguments)
      memories.at(argument.role).set_data_handle(frame.at(argument.view));
    primitive.execute(onednn_stream(), memories);
  };
  plan.steps.push_back(std::move(step));
}

void add_reorder(Plan& plan, const View& source, const Layout& from, const View& destination,
                 const Layout& to) {
  add_call(plan, dnnl::reorder::primitive_desc(onednn_engine(), from, onednn_engine(), to, attributes()),
           {{DNNL_ARG_FROM, source, from}, {DNNL_ARG_TO, destination, to}});
  plan.steps.back().purpose.operation = "repack";
}

// A constant weight is packed once, in its buffer. One that trains is packed at each use.
Argument packed_weights(Lowering& lowering, Tensor weight, const Packing& packing) {
  const DType dtype = operand_type(lowering, weight);
  View view = lowering.dense(weight, dtype);
  if (packing.packed != packing.plain) {
    if (Slot* slot = lowering.packable_input(weight, dtype)) {
      slot->packing = std::make_shared<Packing>(packing);
    } else {
      const View plain = std::exchange(view, scratch_for(lowering.plan(), packing.packed));
      add_reorder(lowering.plan(), plain, packing.plain, view, packing.packed);
    }
  }
  return {DNNL_ARG_WEIGHTS, view, packing.packed};
}

// Operand 2, if there is one.
Argument bias_of(Lowering& lowering, const Tensors& x, const Shape& shape) {
  if (x.size() < 3) return {DNNL_ARG_BIAS, {}, {}};
  return {DNNL_ARG_BIAS, lowering.dense(x[2]), layout_of(DType::F32, shape, row_major_strides(shape))};
}

Argument image_argument(int role, const View& view) {
  return {role, view, channels_last_layout(view.dtype, view.shape)};
}

// A convolution's gradients are chosen to suit its forward pass.
dnnl::convolution_forward::primitive_desc forward_hint(const Window& window, DType dtype, const Shape& x,
                                                       const Shape& weight, const Shape& y) {
  return {onednn_engine(),
          dnnl::prop_kind::forward_training,
          kDirect,
          channels_last_layout(dtype, x),
          any_layout(channels_last_layout(dtype, weight)),
          channels_last_layout(dtype, y),
          window.strides,
          window.pad_before,
          window.pad_after};
}

}  // namespace

void lower(Lowering& lowering, const op::MatMul& op, const Tensors& x, const Tensors& y) {
  const auto [batch, m, n, k] = sizes_of(op, x[0].shape(), x[1].shape());
  const DType dtype = operand_type(lowering, x[0]);
  // An output, such as a weight's gradient, is rounded as it is written.
  const DType own_result = lowering.is_output(y[0]) ? y[0].dtype() : result_type(lowering, y[0]);
  if (lower_with_own_kernel(lowering, op, x, dtype, own_result)) return;
  const Argument a{DNNL_ARG_SRC, lowering.dense(x[0], dtype),
                   matrices_layout(dtype, batch, m, k, op.transpose_a)};
  const Layout b = matrices_layout(dtype, batch, k, n, op.transpose_b);
  const Argument bias = bias_of(lowering, x, batch == 1 ? Shape{1, n} : Shape{1, 1, n});
  const View result = lowering.result(0, result_type(lowering, y[0]));
  const Argument c{DNNL_ARG_DST, result, matrices_layout(result.dtype, batch, m, n, false)};
  // Given a plain operand, the primitive packs it piece by piece, in the cache.
  const bool constant = lowering.packable_input(x[1], dtype) != nullptr;
  const dnnl::matmul::primitive_desc product(onednn_engine(), a.layout, constant ? any_layout(b) : b,
                                             bias.layout, c.layout, attributes());
  add_call(lowering.plan(), product,
           {a, packed_weights(lowering, x[1], {b, product.weights_desc()}), bias, c});
}

void lower(Lowering& lowering, const op::Conv& op, const Tensors& x, const Tensors& y) {
  const auto& [strides, before, after] = op.window;
  const DType dtype = operand_type(lowering, x[0]);
  if (lower_with_own_kernel(lowering, op, x, y[0], dtype, result_type(lowering, y[0]))) return;
  if (dtype == DType::F32 && lower_in_float32(lowering, op, x, y[0])) return;
  const Argument input = image_argument(DNNL_ARG_SRC, lowering.dense(x[0], dtype));
  const Layout weight = channels_last_layout(dtype, x[1].shape());
  const Argument bias = bias_of(lowering, x, {x[1].dim(0)});
  const Argument output = image_argument(DNNL_ARG_DST, lowering.result(0, result_type(lowering, y[0])));
  const dnnl::convolution_forward::primitive_desc convolution(
      onednn_engine(), dnnl::prop_kind::forward_inference, kDirect, input.layout, any_layout(weight),
      bias.layout, output.layout, strides, before, after, attributes());
  add_call(lowering.plan(), convolution,
           {input, packed_weights(lowering, x[1], {weight, convolution.weights_desc()}), bias, output});
}

void lower(Lowering& lowering, const op::ConvInputGrad& op, const Tensors& x, const Tensors& y) {
  const auto& [strides, before, after] = op.window;
  const DType dtype = operand_type(lowering, x[0]);
  if (dtype == DType::F32 && lower_in_float32(lowering, op, x, y[0])) return;
  const Argument dy = image_argument(DNNL_ARG_DIFF_DST, lowering.dense(x[0], dtype));
  const Layout weight = channels_last_layout(dtype, x[1].shape());
  const Argument dx = image_argument(DNNL_ARG_DIFF_SRC, lowering.result(0, dtype));
  const dnnl::convolution_backward_data::primitive_desc gradient(
      onednn_engine(), kDirect, dx.layout, any_layout(weight), dy.layout, strides, before, after,
      forward_hint(op.window, dtype, y[0].shape(), x[1].shape(), x[0].shape()), attributes());
  add_call(lowering.plan(), gradient,
           {dy, packed_weights(lowering, x[1], {weight, gradient.weights_desc()}), dx});
}

void lower(Lowering& lowering, const op::ConvWeightGrad& op, const Tensors& x, const Tensors& y) {
  const auto& [strides, before, after] = op.window;
  const DType dtype = operand_type(lowering, x[0]);
  // On large images, Winograd's quarter of the products in float32 beats all of them in bfloat16.
  constexpr Index kManyPixels = 4096;
  const bool is_large = lowering.target().cpu.suits_our_bfloat16 && x[0].size() / x[0].dim(-1) >= kManyPixels;
  if ((dtype == DType::F32 || is_large) && lower_in_float32(lowering, op, x, y[0])) return;
  const Argument input = image_argument(DNNL_ARG_SRC, lowering.dense(x[0], dtype));
  const Argument dy = image_argument(DNNL_ARG_DIFF_DST, lowering.dense(x[1], dtype));
  const Argument plain =
      image_argument(DNNL_ARG_DIFF_WEIGHTS, lowering.result(0, result_type(lowering, y[0])));
  const dnnl::convolution_backward_weights::primitive_desc gradient(
      onednn_engine(), kDirect, input.layout, any_layout(plain.layout), dy.layout, strides, before, after,
      forward_hint(op.window, dtype, x[0].shape(), y[0].shape(), x[1].shape()), attributes());
  const Layout layout = gradient.diff_weights_desc();
  const View packed = scratch_for(lowering.plan(), layout);
  // In bfloat16 it multiplies parts of its scratchpad that it never wrote by zero, so they must be finite.
  add_call(lowering.plan(), gradient, {input, dy, {plain.role, packed, layout}}, Scratchpad::Zeroed);
  add_reorder(lowering.plan(), packed, layout, plain.view, plain.layout);
}

}  // namespace brume::native
