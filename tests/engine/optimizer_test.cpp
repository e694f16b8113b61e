#include "nn/optimizer.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/random.h"
#include "engine/native/native_engine.h"
#include "graph/ops.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

constexpr Index kWeights = 4096;

// Weights whose gradient is whatever the test says.
class Training {
 public:
  Training(DType dtype, const OptimizerSettings& settings) : parameters_("model", {.dtype = dtype}) {
    const Parameter& weight = parameters_.declare("weight", {.shape = {kWeights}});
    engine_->write("model/weight", start.to(dtype));
    optimizer_.emplace(*engine_, std::vector<const Parameters*>{&parameters_}, settings);
    optimizer_->start();
    Graph graph;
    optimizer_->add_gradients(sum(weight(graph) * graph.input("gradient", {DType::F32, {kWeights}})));
    program_ = engine_->compile(graph);
  }

  float step(const std::vector<Array>& gradients, double rate) {
    for (bool first = true; const Array& gradient : gradients) {
      engine_->write("gradient", gradient);
      optimizer_->begin_batch(std::exchange(first, false));
      program_->run();
    }
    return optimizer_->update({rate}).get().values<float>()[0];
  }

  Array movement(const std::string& buffer = "model/weight") {
    const Array moved = engine_->read(buffer).to(DType::F32);
    for (Index i = 0; i < kWeights; ++i) moved.values<float>()[i] -= start.values<float>()[i];
    return moved;
  }

  Array start = Random(0, "weights").uniform({kWeights}, -0.1F, 0.1F).to(DType::BF16).to(DType::F32);

 private:
  std::unique_ptr<Engine> engine_ = make_native_engine();
  Parameters parameters_;
  std::optional<Optimizer> optimizer_;
  std::unique_ptr<Program> program_;
};

// Each update is about a fiftieth of a weight's last bit, so rounding to nearest would lose them all.
TEST(Optimizer, Bfloat16WeightsAndAveragesMoveAsFloat32OnesDo) {
  Training exact(DType::F32, {.ema_decay = 0.999});
  Training rounded(DType::BF16, {.ema_decay = 0.999});
  const auto drift = Random(0, "drift").normal({kWeights}).to_vector<float>();
  for (Index step = 0; step < 1000; ++step) {
    const Array gradient = Random(0, "gradient", step).normal({kWeights});
    for (Index i = 0; i < kWeights; ++i) gradient.values<float>()[i] += drift[i];
    exact.step({gradient}, 1e-5);
    rounded.step({gradient}, 1e-5);
  }
  for (const auto* buffer : {"model/weight", "ema/model/weight"}) {
    const auto x = exact.movement(buffer).to_vector<double>();
    const auto y = rounded.movement(buffer).to_vector<double>();
    const double slope = std::inner_product(x.begin(), x.end(), y.begin(), 0.0) /
                         std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
    EXPECT_NEAR(slope, 1, 0.03) << buffer;
    RecordProperty(buffer, std::to_string(slope));
  }
}

TEST(Optimizer, AStepWithGradientsThatAreNotFiniteLeavesNoTrace) {
  const Array sound = Random(0, "gradient").normal({kWeights});
  const Array spoilt = Random(1, "gradient").normal({kWeights});
  spoilt.values<float>()[17] = std::numeric_limits<float>::quiet_NaN();
  Training disturbed(DType::BF16, {.max_grad_norm = 1, .accumulates = true});
  Training calm(DType::BF16, {.max_grad_norm = 1, .accumulates = true});
  EXPECT_FALSE(std::isfinite(disturbed.step({sound, spoilt}, 1e-3)));
  EXPECT_EQ(disturbed.step({sound, sound}, 1e-3), calm.step({sound, sound}, 1e-3));
  EXPECT_EQ(relative_error(disturbed.movement(), calm.movement()), 0);
}

TEST(Optimizer, ReachesEveryWeightOfALargeModel) {
  const auto engine = make_native_engine();
  Parameters parameters("model", {});
  for (int i = 0; i < 300; ++i) parameters.declare(std::to_string(i), {.shape = {1}});
  parameters.initialize(*engine, 0);
  Optimizer optimizer(*engine, {&parameters}, {});
  optimizer.start();
  for (const Parameter& weight : parameters.all())
    engine->write(Optimizer::gradient_buffer(weight), Array::of<float>({1}, {2}));
  EXPECT_NEAR(optimizer.update({0.5}).get().values<float>()[0], 2 * std::sqrt(300), 1e-4);
  for (const Parameter& weight : parameters.all())
    EXPECT_NEAR(engine->read(weight.buffer.name).values<float>()[0], -0.5, 1e-4);
}

}  // namespace
}  // namespace brume::testing
