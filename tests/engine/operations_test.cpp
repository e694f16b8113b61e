#include <omp.h>

#include <cmath>

#include "engine/examples.h"
#include "engine/native/native_engine.h"
#include "engine/reference.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

TEST_P(Conformance, Functions) { check(4, build_functions); }
TEST_P(Conformance, Rearrangements) { check(12, build_rearrangements); }
TEST_P(Conformance, Reductions) { check(20, build_reductions); }
TEST_P(Conformance, Gather) { check(4, build_gather); }
TEST_P(Conformance, MatMul) { check(40, build_matmul); }
TEST_P(Conformance, Convolution) { check(40, build_convolution); }
TEST_P(Conformance, WideMatMul) { check(24, build_wide_matmul); }
TEST_P(Conformance, WideConvolution) { check(16, build_wide_convolution); }
TEST_P(Conformance, Attention) { check(16, build_attention); }
TEST_P(Conformance, GroupNorm) { check(12, build_group_norm); }
TEST_P(Conformance, LayerNorm) { check(8, build_layer_norm); }
TEST_P(Conformance, Rotation) { check(6, build_rotation); }
TEST_P(Conformance, QuantizedMatMul) { check(6, build_quantized_matmul); }

TEST(NativeEngine, MultipliesThickMatricesInBfloat16) {
  check_examples(*make_native_engine({.bfloat16 = true}), DType::BF16, 24, build_thick_matmul);
}

TEST(NativeEngine, AddsToProducts) {
  check_examples(*make_native_engine(), DType::F32, 6, build_summed_matmul);
  check_examples(*make_native_engine({.bfloat16 = true}), DType::BF16, 6, build_summed_matmul);
}

TEST(NativeEngine, AddsAProductToItsOwnOutput) {
  const auto engine = make_native_engine();
  Graph graph;
  const Tensor total = graph.input("total", {DType::F32, {20, 32}});
  const Tensor ones = graph.fill(1, {DType::F32, {20, 300}});
  graph.output("total", total + matmul(ones, graph.fill(1, {DType::F32, {300, 32}})));
  engine->write_zeros("total", total.type());
  const auto program = engine->compile(graph);
  for (int i = 0; i < 3; ++i) program->run();
  EXPECT_EQ(engine->read("total").to_vector<float>(), std::vector<float>(total.size(), 900));
}

// Threads take one another's unfinished work, in whatever order they come to it.
TEST(NativeEngine, SharesProductsAmongAnyNumberOfThreads) {
  const int usual = omp_get_max_threads();
  for (const int threads : {1, 3, 7}) {
    omp_set_num_threads(threads);
    const auto engine = make_native_engine();
    check_examples(*engine, DType::F32, 4, build_wide_matmul);
    check_examples(*engine, DType::F32, 4, build_wide_convolution);
  }
  omp_set_num_threads(usual);
}

TEST(NativeEngine, ConvolvesPicturesOfAFewPixels) {
  check_examples(*make_native_engine(), DType::F32, 24, build_tiny_convolution);
}

TEST(NativeEngine, ConvolvesClipsAndLargePictures) {
  const auto engine = make_native_engine({.bfloat16 = true});
  check_examples(*engine, DType::F32, 16, build_clip_convolution);
  check_examples(*engine, DType::BF16, 6, build_clip_convolution);
  check_examples(*engine, DType::BF16, 3, build_large_convolution);
}

TEST_P(Conformance, Integers) {
  check(1, [](Example& example) {
    const Tensor index = example.graph.iota(1500) - 700;
    const Tensor bits = bitcast(index, DType::U32) * 0x9e3779b9U;
    example.output((bits ^ (bits >> 7)) << 3);
    example.output(maximum(index, -5) * 3);
    example.output(less(bits, 0x90000000U));
    example.output((index.to(DType::F32) * 0.5).to(DType::I32));
    example.output(equal(index, 0.0).to(DType::F32) + index.to(DType::Bool).to(DType::F32));
  });
}

TEST_P(Conformance, Bytes) {
  check(1, [](Example& example) {
    const Tensor bytes = example.input(Array::of<std::uint8_t>({2, 3}, {0, 1, 127, 128, 200, 255}));
    example.output(bytes.transpose({1, 0}).to(DType::F32) - 100);
  });
}

TEST_P(Conformance, LongReductions) {
  check(1, [](Example& example) {
    const Tensor x = example.variable({9001, 37});
    example.output(sum(x * x));
    example.output(sum(x, {0}));
    example.output(reduce(Reduction::Max, x, {0, 1}));
  });
}

// Those of the real models, which cuDNN's kernels take. Ring attention relies on the second result.
TEST_P(Conformance, AttentionWithCommonHeads) {
  for (const Index width : {40, 64, 160}) {
    check(1, [&](Example& example) {
      const Tensor q = example.variable({2, 64, 2, width});
      const Tensor k = example.variable({2, 77, 2, width});
      const Tensor y = attention(q, k, example.variable(k.shape()));
      example.output({example.graph, y.id(), 1});
      example.output_with_gradients(y);
    });
  }
}

TEST_P(Conformance, AttentionSurvivesHugeLogits) {
  check(
      2,
      [](Example& example) {
        const Tensor q = example.variable({1, 70, 2, 8});
        const Tensor k = example.variable({1, 99, 2, 8});
        example.output(attention(q, k, example.variable(k.shape()), {.scale = 2000}));
      },
      1e-3);
}

TEST_P(Conformance, NormsSurviveAMeanThatDwarfsTheSpread) {
  check(
      2,
      [](Example& example) {
        const Tensor x = example.variable({2, 150, 24}, DType::F32) + 1000;
        const Tensor one = example.graph.fill(1, {DType::F32, {24}});
        example.output(norm(x, one, one, {.groups = 3}));
        example.output(norm(x, one, one, {.sample_axes = 2}));
      },
      2e-4);
}

TEST_P(Conformance, NotANumberSpreadsThroughFusedOperations) {
  Example example(0, dtype_);
  const Tensor clean = example.variable({1, 3, 1, 4});
  const Tensor spoilt = example.input(Array::scalar(std::nanf("")).to(dtype_)).broadcast(clean.shape());
  for (const Tensor y : {attention(spoilt, clean, clean), silu(spoilt), gelu(spoilt), exp(spoilt)})
    example.output(sum(y));
  engine_->write_all(example.inputs);
  engine_->compile(example.graph)->run();
  for (const auto& [name, y] : example.graph.outputs())
    EXPECT_TRUE(std::isnan(engine_->read(name).values<float>()[0])) << name;
}

TEST_P(Conformance, AdamWMatchesItsDecompositionAndItsRandomBits) {
  Example example(0, dtype_);
  Tensors operands{example.graph.fill(1, {DType::Bool, {}}), example.graph.fill(12345, {DType::U32, {}})};
  for (const float scalar : {0.5F, 0.01F, 1.5F, 0.001F, 0.1F})
    operands.push_back(example.input(Array::scalar(scalar)));
  const Shape shape{131, 157};
  for (int i = 0; i < 5; ++i) {
    const Array values = example.normal(shape).to(DType::F32);
    if (i == 3)
      for (float& second_moment : values.values<float>()) second_moment *= second_moment;
    operands.push_back(example.input(values.to(dtype_)));
  }
  for (const Tensor y :
       example.graph.add(op::AdamW{.salt = 7}, operands, std::vector(4, TensorType{dtype_, shape})))
    example.output(y);
  engine_->write_all(example.inputs);
  engine_->compile(example.graph)->run();
  // Other random bits would give an error of 3e-3.
  for (const auto& [name, expected] : evaluate_exactly(example.graph, example.inputs))
    EXPECT_LT(relative_error(engine_->read(name), expected), dtype_ == DType::BF16 ? 2e-4 : 1e-6) << name;
}

// Compares each gradient, along a random direction, with a central difference of the float64 loss.
TEST(Gradients, MatchFiniteDifferences) {
  constexpr double kStep = 1e-7;
  for (const auto build :
       {build_functions, build_rearrangements, build_reductions, build_gather, build_matmul,
        build_convolution, build_attention, build_group_norm, build_layer_norm, build_rotation}) {
    for (Index seed = 0; seed < 3; ++seed) {
      Example example(seed);
      build(example);
      const Arrays outputs = evaluate_exactly(example.graph, example.inputs);
      std::array moved{example.inputs, example.inputs};
      double slope = 0;
      for (std::size_t i = 0; i < example.variables.size(); ++i) {
        const std::string& name = std::get<op::Input>(example.variables[i].node().op).name;
        const auto direction = example.normal(example.variables[i].shape()).to_vector<double>();
        const auto gradient = outputs.at("gradient" + std::to_string(i)).values<double>();
        for (Arrays& inputs : moved) inputs[name] = inputs[name].to(DType::F64);
        for (std::size_t j = 0; j < direction.size(); ++j) {
          slope += gradient[j] * direction[j];
          moved[0][name].values<double>()[j] -= kStep * direction[j];
          moved[1][name].values<double>()[j] += kStep * direction[j];
        }
      }
      const auto loss = [&](const Arrays& inputs) {
        return evaluate_exactly(example.graph, inputs).at("loss").values<double>()[0];
      };
      EXPECT_NEAR((loss(moved[1]) - loss(moved[0])) / (2 * kStep), slope, 1e-4 * (1 + std::abs(slope)))
          << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace brume::testing
