#include "engine/examples.h"
#include "graph/gradients.h"
#include "support/engines.h"

namespace brume::testing {
namespace {

using enum AttentionSettings::Kernel;

std::unique_ptr<Engine> engine_with(const AttentionSettings& attention) {
  XlaSettings settings = xla_under_test();
  settings.attention = attention;
  return make_xla_engine(settings);
}

TEST(XlaAttention, BlocksOfAnySizeMatchTheReference) {
  check_examples(*engine_with({.kernel = Blockwise, .forward = {48, 20}, .backward = {20, 48}}), DType::F32,
                 12, build_attention);
}

TEST(XlaAttention, BlockwiseMemoryIsLinearInTheTokens) {
  const auto scratch = [](const AttentionSettings& settings, Index tokens) {
    Graph graph;
    const Tensor x = graph.input("x", {DType::F32, {1, tokens, 2, 16}});
    graph.output("gradient", gradients(sum(attention(x, x, x) * x), {x})[0]);
    return engine_with(settings)->compile(graph)->footprint().scratch;
  };
  const AttentionSettings blockwise{.kernel = Blockwise, .forward = {256, 256}, .backward = {256, 256}};
  constexpr Index kAllScores = Index{2} * 4096 * 4096 * 4;
  EXPECT_LT(scratch(blockwise, 4096), kAllScores / 10);
  EXPECT_LT(scratch(blockwise, 16384), 5 * scratch(blockwise, 4096));

  AttentionSettings only_when_long = blockwise;
  only_when_long.least_tokens = 4097;
  EXPECT_GE(scratch(only_when_long, 4096), kAllScores / 2);
  EXPECT_GE(scratch({.kernel = DotProduct}, 4096), kAllScores / 2);
}

}  // namespace
}  // namespace brume::testing
