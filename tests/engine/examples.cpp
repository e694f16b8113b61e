#include "engine/examples.h"

namespace brume::testing {

void build_functions(Example& example) {
  const Shape shape{example.size(2, 5), example.size(2, 40), example.size(2, 150)};
  const Tensor a = example.variable(shape);
  const Tensor b = example.variable({shape[0], 1, shape[2]});
  const Tensor c = example.variable({shape[1], 1}, DType::F32);
  const Tensor positive = a * a + 1;
  example.output_with_gradients(
      concat({silu(a) * b, gelu(a) - b, quick_gelu(a), tanh_gelu(a * 2), exp(a * 0.5) / positive,
              apply(Function::Log, positive) + sqrt(positive), (sin(a + c) * cos(b)).to(a.dtype()),
              apply(Function::Erf, a), where(less(a, b), a * 2, b), maximum(a, b) + minimum(a, 0.25)},
             static_cast<int>(example.size(0, 2))));
}

void build_rearrangements(Example& example) {
  const Shape shape{example.size(1, 4), 2 * example.size(1, 9), example.size(2, 7), example.size(3, 40)};
  const Tensor x = example.variable(shape);
  const Tensor turned = (x * 2).transpose({2, 0, 3, 1});
  const Tensors halves = split(turned, -1, {shape[1] / 2, shape[1] / 2});
  const Tensor repeated = repeat_each(halves[0] * halves[1], static_cast<int>(example.size(0, 3)), 2);
  const Tensor cut = slice(annotate(x, {"batch", "", "", "embed"}), 3, 1, shape[3] - 1);
  example.output_with_gradients(concat({repeated.reshape({-1}), cut.reshape({-1}), x.reshape({-1})}, 0));
}

void build_reductions(Example& example) {
  const Tensor x =
      example.variable({example.size(2, 9), example.size(1, 60), example.size(2, 3), example.size(2, 70)});
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis)
    if (example.coin()) axes.push_back(axis);
  example.output_with_gradients(mean(x * x, axes) + reduce(Reduction::Max, x, axes));
}

void build_gather(Example& example) {
  const Tensor table = example.variable({7, example.size(1, 40)});
  example.output_with_gradients(
      gather(table, example.input(Array::of<std::int32_t>({2, 3}, {6, 0, 3, 3, -1, 9}))));
}

void build_matmul(Example& example) {
  const op::MatMul form{.batch_axes = static_cast<int>(example.size(0, 1)),
                        .inner_axes = static_cast<int>(example.size(1, 2)),
                        .transpose_a = example.coin(),
                        .transpose_b = example.coin()};
  const Shape batch(form.batch_axes, example.size(1, 3));
  const Shape m{example.size(1, 3), example.size(1, 30)};
  const Shape n{example.size(1, 70)};
  const Shape k =
      form.inner_axes == 1 ? Shape{example.size(1, 90)} : Shape{example.size(1, 9), example.size(1, 9)};
  const auto joined = [&](const Shape& first, const Shape& second, bool swap) {
    Shape shape = batch;
    shape.append_range(swap ? second : first);
    shape.append_range(swap ? first : second);
    return shape;
  };
  const Tensor a = example.variable(joined(m, k, form.transpose_a));
  const Tensor b = example.variable(joined(k, n, form.transpose_b), example.coin() ? DType::F32 : a.dtype());
  example.output_with_gradients(
      matmul(a, b.to(a.dtype()), form, example.coin() ? example.variable(n) : Tensor{}));
}

void build_convolution(Example& example) {
  Window window;
  Shape x{example.size(1, 2)};
  Shape weight{example.size(1, 40)};
  for (Index rank = example.size(1, 3), axis = 0; axis < rank; ++axis) {
    weight.push_back(example.size(1, 3));
    x.push_back(example.size(3, 14 - 3 * rank));
    window.strides.push_back(example.size(1, 2));
    window.pad_before.push_back(example.size(0, weight.back() / 2));
    window.pad_after.push_back(example.size(0, weight.back() / 2));
  }
  x.push_back(example.size(1, 40));
  weight.push_back(x.back());
  const Tensor input = example.variable(x);
  const Tensor kernel = example.variable(weight, example.coin() ? DType::F32 : input.dtype());
  example.output_with_gradients(conv(input, kernel.to(input.dtype()), window,
                                     example.coin() ? example.variable({weight[0]}) : Tensor{}));
}

// Widths that are multiples of 16, as in real models, and long enough to be taken in several blocks.
void build_wide_matmul(Example& example) {
  Shape sizes{example.size(1, 20), example.size(1, 40), 16 * example.size(1, 3)};
  const Index long_side = example.size(0, 2);
  sizes[long_side] = long_side == 2 ? 16 * example.size(17, 40) : example.size(250, 2200);
  const auto [m, k, n] = std::array{sizes[0], sizes[1], sizes[2]};
  const op::MatMul form{.transpose_a = example.coin(), .transpose_b = example.coin()};
  const Tensor a = example.variable(form.transpose_a ? Shape{k, m} : Shape{m, k});
  const Tensor b = example.variable(form.transpose_b ? Shape{n, k} : Shape{k, n});
  example.output_with_gradients(matmul(a, b, form, example.coin() ? example.variable({n}) : Tensor{}));
}

// Thick enough on every side for the bfloat16 kernel.
void build_thick_matmul(Example& example) {
  const op::MatMul form{.transpose_a = example.coin(), .transpose_b = example.coin()};
  const Index long_side = example.size(0, 2);
  const auto side = [&](Index which, Index unit, Index far) {
    return (which == long_side ? far : 128) + unit * example.size(0, 3);
  };
  const Index m = side(0, form.transpose_a ? 16 : 1, 1536);
  const Index k = side(1, form.transpose_a ? 1 : 2, 1024);
  const Index n = side(2, 16, 512);
  const Tensor a = example.variable(form.transpose_a ? Shape{k, m} : Shape{m, k});
  const Tensor b =
      example.variable(form.transpose_b ? Shape{n, k} : Shape{k, n}, example.coin() ? DType::F32 : a.dtype());
  const Tensor y = matmul(a, b.to(a.dtype()), form, example.coin() ? example.variable({n}) : Tensor{});
  example.output(example.coin() ? y.to(DType::F32) : y);
}

// A product that is added to something: a residual, another product, or itself.
void build_summed_matmul(Example& example) {
  const Index m = example.size(128, 140);
  const Index n = 16 * example.size(8, 20);
  const auto product = [&] {
    const Index k = example.coin() ? 16 : 2 * example.size(64, 150);
    const Tensor a = example.variable({m, k});
    const Tensor b = example.input(example.normal({n, k}), /*constant=*/example.coin());
    return matmul(a, b, {.transpose_b = true}, example.coin() ? example.variable({n}) : Tensor{});
  };
  const Tensor whole = example.variable({m, n}, example.coin() ? DType::F32 : DType::BF16);
  const Tensor first = product();
  const Tensor second = product();
  const Tensor residual = whole.to(first.dtype());
  const Tensor twice = product();
  example.output(example.coin() ? first + residual : residual + first);
  example.output(second + product() + product());
  example.output(twice + twice);
}

void build_wide_convolution(Example& example) {
  const bool deep = example.coin();
  const auto channels = [&] { return 16 * example.size(1, deep ? 9 : 2); };
  const auto side = [&] { return deep ? example.size(3, 7) : example.size(3, 30); };
  const auto pads = [&] { return Shape{example.size(0, 2), example.size(0, 1)}; };
  const Tensor x = example.variable({example.size(1, 3), side(), side(), channels()});
  const Tensor weight = example.variable({channels(), 3, 3, x.dim(3)});
  const Window window{{1, 1}, pads(), pads()};
  example.output_with_gradients(
      conv(x, weight, window, example.coin() ? example.variable({weight.dim(0)}) : Tensor{}));
}

// As at the bottom of a UNet on small pictures, where some taps see only padding.
void build_tiny_convolution(Example& example) {
  const Tensor x =
      example.variable({example.size(1, 2), example.size(1, 4), example.size(1, 3), 16 * example.size(1, 5)});
  const Tensor weight = example.variable({16 * example.size(1, 3), 3, 3, x.dim(3)});
  const Index top = example.size(0, 2);
  const Window window{{1, 1}, {top, 1}, {2 - top, example.size(1, 2)}};
  const Tensor y = conv(x, weight, window, example.coin() ? example.variable({weight.dim(0)}) : Tensor{});
  example.output_with_gradients(example.coin() ? y + example.variable(y.shape()) : y);
}

// As in a video's VAE: a chunk behind padding, or behind the frames before it.
void build_clip_convolution(Example& example) {
  const bool deep = example.size(0, 3) == 0;
  const Index channels = 16 * example.size(1, deep ? 5 : 2);
  const Index clips = deep ? 1 : example.size(1, 2);
  const Index height = example.size(23, 30);
  const Index width = example.size(31, 36);
  const auto frames = [&](Index count) { return example.variable({clips, count, height, width, channels}); };
  const Tensor chunk = frames(example.size(1, deep ? 2 : 7));
  const bool is_first = example.coin();
  const Tensor x = is_first ? chunk : concat({frames(2), chunk}, 1);
  const Index outputs = deep ? example.size(65, 70) : example.size(1, 20);
  const Tensor weight =
      example.variable({outputs, 3, 3, 3, channels}, example.coin() ? DType::F32 : x.dtype());
  const Window window{
      {1, 1, 1}, {is_first ? 2 : 0, example.size(0, 2), 1}, {example.size(0, 3) / 3, 1, example.size(0, 1)}};
  example.output(
      conv(x, weight.to(x.dtype()), window, example.coin() ? example.variable({outputs}) : Tensor{}));
}

void build_large_convolution(Example& example) {
  const Tensor x = example.variable({example.size(1, 2), example.size(128, 135), example.size(128, 135), 16});
  const Tensor weight = example.variable({example.size(1, 20), 3, 3, 16});
  const Window window{{1, 1}, {1, example.size(0, 2)}, {example.size(0, 1), 1}};
  example.output(conv(x, weight, window, example.variable({weight.dim(0)})));
}

void build_attention(Example& example) {
  const Index batch = example.size(1, 2);
  const Index heads = example.size(1, 3);
  const Index queries = example.size(2, 140);
  const Index keys = example.size(2, 140);
  const Index width = example.coin() ? example.size(1, 20) : 8 * example.size(1, 10);
  AttentionOptions options{.causal = example.coin()};
  if (example.coin())
    options.bias = example.input(example.normal({example.size(1, batch), heads, queries, keys}));
  if (example.coin()) {
    const Array lengths(DType::I32, {batch});
    for (std::int32_t& length : lengths.values<std::int32_t>())
      length = static_cast<std::int32_t>(example.size(2, keys));
    options.lengths = example.input(lengths);
  }
  const Tensor q = example.variable({batch, queries, heads, width});
  const Tensor k = example.variable({batch, keys, heads, width});
  example.output_with_gradients(attention(q, k, example.variable(k.shape()), options));
}

namespace {

void build_norm(Example& example, const Shape& shape, const op::Norm& form) {
  const Tensor x = example.variable(shape);
  const Tensor scale = example.variable({shape.back()});
  const Tensor y = norm(x, scale, example.variable({shape.back()}), form);
  example.output_with_gradients(example.coin() ? silu(y) : y);
}

}  // namespace

void build_group_norm(Example& example) {
  const Index groups = example.size(1, 6);
  build_norm(example,
             {example.size(1, 3), example.size(1, 20), example.size(2, 14), groups * example.size(2, 11)},
             {.groups = groups});
}

void build_layer_norm(Example& example) {
  build_norm(example, {example.size(1, 3), example.size(1, 90), example.size(4, 130)},
             {.sample_axes = 2, .centred = example.coin()});
}

void build_rotation(Example& example) {
  const Tensor x = example.variable(
      {example.size(1, 3), example.size(1, 70), example.size(1, 4), 2 * example.size(1, 40)});
  example.output_with_gradients(
      rotate(x, example.input(example.normal({x.dim(1), x.dim(3)}).to(DType::F32))));
}

void build_quantized_matmul(Example& example) {
  const Index blocks = example.size(1, 4);
  const Tensor x = example.variable({example.size(1, 30), blocks * example.size(1, 64)});
  const Array codes(DType::U8, {8 * example.size(1, 10), x.dim(1)});
  for (std::uint8_t& code : codes.values<std::uint8_t>())
    code = static_cast<std::uint8_t>(example.size(0, 255));
  const Tensor steps = example.input(example.normal({codes.shape()[0], blocks}).to(DType::BF16));
  example.output_with_gradients(
      matmul(x, dequantize(example.input(codes), steps, x.dtype()), {.transpose_b = true}));
}

}  // namespace brume::testing
