#include <gmock/gmock.h>

#include <algorithm>
#include <future>

#include "base/error.h"
#include "engine/conformance.h"
#include "engine/reference.h"
#include "engine/xla/discovery.h"
#include "support/engines.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

TEST_P(Conformance, OutputsReplaceInputsOnlyAfterTheyAreRead) {
  Graph graph;
  const TensorType type{dtype_, {2, 2}};
  const Tensor a = graph.input("a", type);
  const Tensor b = graph.input("b", type);
  const Tensor c = graph.input("c", type);
  graph.output("a", b);
  graph.output("b", a + 1);
  graph.output("c", c.transpose({1, 0}) + c * 2);
  graph.output("late", c * a);
  for (const auto* name : {"a", "c"}) engine_->write(name, Array::of<float>({2, 2}, {1, 2, 3, 4}).to(dtype_));
  engine_->write_zeros("b", type);
  engine_->compile(graph)->run();
  EXPECT_THAT(engine_->read("a").to_vector<float>(), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(engine_->read("b").to_vector<float>(), ElementsAre(2, 3, 4, 5));
  EXPECT_THAT(engine_->read("c").to_vector<float>(), ElementsAre(3, 7, 8, 12));
  EXPECT_THAT(engine_->read("late").to_vector<float>(), ElementsAre(1, 4, 9, 16));
}

TEST_P(Conformance, AnUpdateInPlaceNeedsNoScratchMemory) {
  Graph graph;
  const Tensor x = graph.input("x", {dtype_, {100'000}});
  graph.output("x", x * 2 + 1);
  engine_->write_zeros("x", x.type());
  const auto program = engine_->compile(graph);
  for (int i = 0; i < 3; ++i) program->run();
  EXPECT_EQ(program->footprint().scratch, 0);
  EXPECT_EQ(engine_->read("x").to_vector<float>().back(), 7);
}

TEST_P(Conformance, ScratchMemoryIsReusedAlongAChain) {
  Graph graph;
  Tensor x = graph.input("x", {DType::F32, {40'000, 16}});
  for (int i = 0; i < 30; ++i) x = matmul(x, graph.input("w", {DType::F32, {16, 16}}));
  graph.output("y", x);
  EXPECT_LT(engine_->compile(graph)->footprint().scratch, 8 * x.type().bytes());
}

TEST_P(Conformance, ConstantWeightsServeSeveralProgramsAndReadBackUnchanged) {
  for (const Index side : {9, 3, 20}) {
    Example example(0, dtype_);
    const Tensor kernel = example.input(example.normal({37, 3, 3, 21}), true);
    const Tensor weight = example.input(example.normal({70, 37}), true);
    const Tensor x = example.variable({1, side, side, 21});
    example.output(matmul(conv(x, kernel, {{1, 1}, {1, 1}, {1, 1}}), weight, {.transpose_b = true}));
    if (side == 9) engine_->write_all(example.inputs);
    engine_->write("input2", example.inputs["input2"]);
    engine_->compile(example.graph)->run();
    EXPECT_LT(
        relative_error(engine_->read("output0"), evaluate_exactly(example.graph, example.inputs)["output0"]),
        0.01);
    for (const auto* name : {"input0", "input1"})
      EXPECT_EQ(relative_error(engine_->read(name), example.inputs[name]), 0);
  }
}

TEST_P(Conformance, AMissingOrMisshapenBufferIsAnError) {
  Graph graph;
  graph.output("y", graph.input("model/x", {dtype_, {3}}) + 1);
  const auto program = engine_->compile(graph);
  engine_->write_zeros("model/x", {dtype_, {4}});
  EXPECT_THROW(program->run(), Error);
  engine_->release("model/");
  EXPECT_EQ(engine_->memory().buffers, 0);
  EXPECT_THROW(program->run(), Error);
}

TEST_P(Conformance, ALoanKeepsItsValuesForAnotherThreadWhateverBecomesOfTheBuffer) {
  Graph graph;
  const Tensor x = graph.input("x", {dtype_, {100'000}});
  graph.output("x", x * 2 + 1);
  engine_->write_zeros("x", x.type());
  const auto program = engine_->compile(graph);
  std::vector<Loan> loans;
  for (Index turn = 0; turn < 3; ++turn) {
    program->run();
    loans.append_range(engine_->lend("x", turn));
  }
  EXPECT_THAT(engine_->live_buffers(), ElementsAre(Pair("x", x.type().bytes())));
  engine_->release("x");
  const auto last_values = [&] {
    std::vector<float> values(loans.size());
    std::ranges::transform(loans, values.begin(),
                           [](const Loan& loan) { return loan.get().to_vector<float>().back(); });
    return values;
  };
  EXPECT_THAT(std::async(std::launch::async, last_values).get(), ElementsAre(1, 3, 7));
}

TEST(StreamedBuffers, StayOnTheHostUntilAProgramWantsThemOnTheDevice) {
  XlaSettings settings = xla_under_test();
  if (settings.platform == Platform::Cpu) {  // its plugin has both kinds of memory too
    settings.plugin = xla::find_plugin(Platform::Cpu);
    settings.platform = Platform::Tpu;
  }
  const auto engine = make_xla_engine(settings);
  engine->write_streamed("w", [] { return Array::of<float>({3}, {1, 2, 3}); }, {});
  EXPECT_EQ(engine->memory().buffers, 0);
  EXPECT_THAT(engine->read("w").to_vector<float>(), ElementsAre(1, 2, 3));
  for (const bool streamed : {true, false, true}) {
    Graph graph;
    graph.output("y", graph.input({.name = "w", .streamed = streamed}, {DType::F32, {3}}) * 2);
    engine->compile(graph)->run();
    EXPECT_THAT(engine->read("y").to_vector<float>(), ElementsAre(2, 4, 6));
    EXPECT_EQ(engine->live_buffers().contains("w"), !streamed);
  }
}

}  // namespace
}  // namespace brume::testing
