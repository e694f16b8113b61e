// Several CPU devices against one.
#include "engine/examples.h"
#include "engine/training.h"
#include "support/engines.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

struct MeshCase {
  std::string name;
  Mesh::Sizes sizes;
  bool ring = false;
  std::optional<RematPolicy> remat;
};

void PrintTo(const MeshCase& mesh, std::ostream* out) { *out << mesh.name; }

class Sharded : public ::testing::TestWithParam<MeshCase> {};

TEST_P(Sharded, TrainingGivesTheResultOfOneDevice) {
  XlaSettings settings = xla_on_mesh(GetParam().sizes);
  settings.attention.ring = GetParam().ring;
  const TrainingResult result = train_small_unet(*make_xla_engine(settings), {.remat = GetParam().remat});
  EXPECT_TRUE(agree(result, native_result()));
  // Biases, norms and the batch make up the allowance.
  const auto share =
      static_cast<double>(result.resident_bytes) / static_cast<double>(native_result().resident_bytes);
  EXPECT_LT(share, 1 / static_cast<double>(GetParam().sizes[Fsdp]) + 0.03);
  RecordProperty("memory_share", std::format("{:.3f}", share));
}

INSTANTIATE_TEST_SUITE_P(
    Meshes, Sharded,
    ::testing::Values(MeshCase{"data4", {4, 1, 1, 1}}, MeshCase{"fsdp8", {1, 8, 1, 1}},
                      MeshCase{"context4", {1, 1, 4, 1}}, MeshCase{"tensor4", {1, 1, 1, 4}},
                      MeshCase{"data2_fsdp2_ring2", {2, 2, 2, 1}, true},
                      MeshCase{"fsdp2_context2_tensor2_remat", {1, 2, 2, 2}, false, RematPolicy{}}),
    [](const auto& mesh) { return mesh.param.name; });

// Sizes that the mesh divides, mostly, with every kind of mask.
void build_divisible_attention(Example& example) {
  const Index heads = example.coin() ? 8 : 3;
  const Index keys = example.coin() ? 24 : 7;
  AttentionOptions options;
  const Index mask = example.size(0, 5);
  options.causal = mask == 0;
  if (mask == 1) options.bias = example.input(example.normal({example.size(1, 2), heads, 24, keys}));
  if (mask == 2) options.lengths = example.input(Array::of<std::int32_t>({2}, {3, 7}));
  const Tensor q = example.variable({2, 24, heads, 8});
  const Tensor k = example.variable({2, keys, heads, 8});
  example.output_with_gradients(attention(q, k, example.variable(k.shape()), options));
}

TEST(ShardedAttention, MatchesTheReferenceUnderEveryScheme) {
  for (const auto& [sizes, ring] : {std::pair{Mesh::Sizes{1, 2, 2, 2}, false}, {{1, 1, 4, 2}, true}}) {
    XlaSettings settings = xla_on_mesh(sizes);
    settings.attention = {.ring = ring, .forward = {5, 4}, .backward = {4, 5}};
    check_examples(*make_xla_engine(settings), DType::F32, 14, build_divisible_attention);
  }
}

// The partitioner exchanges the edges of each device's rows of pixels.
TEST(ShardedConvolution, MatchesTheReferenceOnEveryMixOfAxes) {
  const auto build = [](Example& example) {
    const Index side = 4 * example.size(1, 3);
    const Index stride = example.size(1, 2);
    const Index pad = stride == 2 && example.coin() ? 0 : 1;
    const AxisNames pixels{"batch", "tokens", "", ""};
    const Tensor x = annotate(example.variable({example.size(1, 2), side, 6, 8}), pixels);
    const Tensor weight = annotate(example.variable({8, 3, 3, 8}), {"out_channels", "", "", "in_channels"});
    const Tensor y = conv(x, weight, {{stride, stride}, {pad, pad}, {1, 1}});
    example.output_with_gradients(example.coin() ? annotate(y, pixels) : y);
  };
  for (const Mesh::Sizes& sizes :
       {Mesh::Sizes{1, 1, 4, 1}, {2, 1, 2, 1}, {1, 2, 1, 2}, {1, 2, 2, 2}, {1, 2, 4, 1}}) {
    SCOPED_TRACE(Mesh{sizes}.describe());
    check_examples(*make_xla_engine(xla_on_mesh(sizes)), DType::F32, 8, build);
  }
}

TEST(ShardedBuffers, ReadBackWholeAndFollowTheProgramsAxes) {
  const auto engine = make_xla_engine(xla_on_mesh({1, 4, 1, 2}));
  const Array values = Random(0, "values").normal({3, 6, 5, 8});
  const AxisNames axes{"", "mlp", "", "embed"};
  engine->write("x", values, axes);
  EXPECT_EQ(engine->memory().buffers, values.type().bytes() / 8);
  EXPECT_EQ(relative_error(engine->read("x"), values), 0);

  engine->write("x", values);
  EXPECT_EQ(engine->memory().buffers, values.type().bytes());
  Graph graph;
  graph.output("x", graph.input({.name = "x", .axes = axes}, values.type()) * 1);
  engine->compile(graph)->run();
  EXPECT_EQ(engine->memory().buffers, values.type().bytes() / 8);
  EXPECT_EQ(relative_error(engine->read("x"), values), 0);
}

TEST(ShardedBuffers, LendEachPartOnce) {
  const auto engine = make_xla_engine(xla_on_mesh({2, 2, 1, 1}));
  const Array values = Random(0, "values").normal({2, 5});
  engine->write("x", values, {"embed", ""});
  const std::vector<Loan> loans = engine->lend("x", 1);
  ASSERT_EQ(loans.size(), 2);
  for (Index row = 0; const Loan& loan : loans) {
    EXPECT_EQ(loan.origin, (Shape{row, 0}));
    EXPECT_EQ(loan.type.shape, (Shape{1, 5}));
    EXPECT_EQ(loan.get().to_vector<float>(), values.row(row++).to_vector<float>());
  }
}

TEST(ShardedBuffers, AreRoundedWithTheRandomBitsOfOneDevice) {
  const auto update = [](const Mesh::Sizes& sizes) {
    const auto engine = make_xla_engine(xla_on_mesh(sizes));
    Parameters parameters("model", {.dtype = DType::BF16});
    const Parameter& weight = parameters.declare("weight", {.shape = {16, 24}, .axes = {"mlp", "embed"}});
    weight.write(*engine, Random(0, "weight").normal({16, 24}).to(DType::BF16));
    Optimizer optimizer(*engine, {&parameters}, {});
    optimizer.start();
    engine->write(Optimizer::gradient_buffer(weight), Random(0, "gradient").normal({16, 24}).to(DType::BF16));
    std::ignore = optimizer.update({1e-3});
    return engine->read("model/weight");
  };
  EXPECT_EQ(relative_error(update({1, 2, 1, 2}), update({1, 1, 1, 1})), 0);
}

}  // namespace
}  // namespace brume::testing
