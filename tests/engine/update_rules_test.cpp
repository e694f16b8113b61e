#include <algorithm>
#include <cmath>
#include <limits>

#include "base/random.h"
#include "base/safetensors.h"
#include "engine/native/native_engine.h"
#include "graph/ops.h"
#include "nn/optimizer.h"
#include "support/engines.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using Kind = OptimizerSettings::Kind;

// Draws each weight toward the target that a step gives it.
class Descent {
 public:
  Descent(std::unique_ptr<Engine> engine, Arrays start, const OptimizerSettings& settings,
          DType dtype = DType::F32)
      : engine_(std::move(engine)), start_(std::move(start)), parameters_("model", {.dtype = dtype}) {
    Graph graph;
    Tensor loss = graph.fill(0);
    for (const auto& [name, values] : start_) {
      AxisNames axes{"embed"};
      if (values.shape().size() > 1) axes.insert(axes.begin(), "mlp");
      const Parameter& weight = parameters_.declare(name, {.shape = values.shape(), .axes = axes});
      weight.write(*engine_, values);
      const Tensor error = weight(graph, DType::F32) - graph.input(name, values.type());
      loss = loss + sum(error * error);
    }
    optimizer_.emplace(*engine_, std::vector<const Parameters*>{&parameters_}, settings);
    optimizer_->start();
    optimizer_->add_gradients(loss);
    program_ = engine_->compile(graph);
  }

  void step(const Arrays& targets, double rate) {
    engine_->write_all(targets);
    program_->run();
    std::ignore = optimizer_->update({rate});
  }

  Array movement(const std::string& name, const std::string& prefix = "") {
    const Array moved = engine_->read(prefix + "model/" + name).to(DType::F32);
    std::ranges::transform(moved.values<float>(), start_.at(name).values<float>(),
                           moved.values<float>().begin(), std::minus{});
    return moved;
  }

  Arrays state() {
    Arrays state;
    for (const auto& [name, type] : optimizer_->state()) state[name] = engine_->read(name);
    return state;
  }

 private:
  std::unique_ptr<Engine> engine_;
  Arrays start_;
  Parameters parameters_;
  std::optional<Optimizer> optimizer_;
  std::unique_ptr<Program> program_;
};

std::vector<std::unique_ptr<Engine>> engines() {
  std::vector<std::unique_ptr<Engine>> all;
  all.push_back(make_native_engine());
  const XlaSettings xla = xla_under_test();
  all.push_back(make_xla_engine(xla.platform == Platform::Cpu ? xla_on_mesh({1, 2, 1, 2}) : xla));
  return all;
}

TEST(UpdateRules, AdafactorAndProdigyMatchTheirReferences) {
  const Path file = fixture("optimizers.safetensors");
  if (!is_file(file)) GTEST_SKIP() << "the fixtures are not on this machine";
  const Arrays stored = SafetensorsFile(file).read_all();
  for (const auto& [name, kind, rate] :
       {std::tuple{"adafactor.", Kind::Adafactor, 0.01}, {"prodigy.", Kind::Prodigy, 0.5}}) {
    for (auto& engine : engines()) {
      SCOPED_TRACE(name + engine->describe());
      Descent descent(std::move(engine),
                      {{"matrix", stored.at("start.matrix")}, {"vector", stored.at("start.vector")}},
                      {.kind = kind, .weight_decay = 0.1});
      for (Index step = 0; step < stored.at("targets.matrix").shape()[0]; ++step)
        descent.step({{"matrix", stored.at("targets.matrix").row(step)},
                      {"vector", stored.at("targets.vector").row(step)}},
                     rate);
      for (const std::string weight : {"matrix", "vector"})
        EXPECT_LT(relative_error(descent.movement(weight), stored.at(name + weight)), 2e-3) << weight;
    }
  }
}

const Shape kShape{32, 512};

// A drift below noise, in elements whose sizes span two decades.
Arrays noisy_targets(Index step) {
  const Array targets = Random(0, "noise", step).normal(kShape);
  const Array drift = Random(0, "drift").normal(kShape);
  for (Index i = 0; float& value : targets.values<float>()) {
    value = (value + (0.3F * drift.values<float>()[i])) * std::pow(0.01F, static_cast<float>(i % 17) / 16);
    ++i;
  }
  return {{"weight", targets}};
}

Array descend(std::unique_ptr<Engine> engine, Kind kind, DType dtype = DType::F32) {
  Descent descent(std::move(engine), {{"weight", Array(DType::F32, kShape)}},
                  {.kind = kind, .ema_decay = 0.9}, dtype);
  for (Index step = 0; step < 300; ++step) descent.step(noisy_targets(step), 1e-5);
  return descent.movement("weight", "ema/");
}

TEST(UpdateRules, EightBitMomentsFollowFullOnes) {
  const Array exact = descend(make_native_engine(), Kind::AdamW);
  for (auto& engine : engines())
    EXPECT_LT(relative_error(descend(std::move(engine), Kind::AdamW8Bit), exact), 0.06);
}

TEST(UpdateRules, Bfloat16WeightsFollowFloat32Ones) {
  for (const Kind kind : {Kind::AdamW8Bit, Kind::Adafactor})
    EXPECT_LT(
        relative_error(descend(make_native_engine(), kind, DType::BF16), descend(make_native_engine(), kind)),
        0.06);
}

TEST(UpdateRules, EachHoldsWhatItPromisesAndSkipsAFailedStep) {
  for (const auto& [kind, bytes_a_weight] : {std::pair{Kind::AdamW, 8.0},
                                             {Kind::AdamW8Bit, 2.03},
                                             {Kind::Adafactor, 0.13},
                                             {Kind::Prodigy, 16.0}}) {
    Descent descent(make_native_engine(), {{"weight", Array(DType::F32, kShape)}}, {.kind = kind});
    for (Index step = 0; step < 2; ++step) descent.step(noisy_targets(step), 1e-3);
    const Arrays before = descent.state();
    Arrays spoilt = noisy_targets(2);
    spoilt["weight"].values<float>()[5] = std::numeric_limits<float>::infinity();
    descent.step(spoilt, 1e-3);
    double bytes = 0;
    for (const auto& [name, values] : descent.state()) {
      EXPECT_TRUE(std::ranges::equal(values.bytes(), before.at(name).bytes())) << name;
      bytes += static_cast<double>(values.type().bytes());
    }
    EXPECT_NEAR((bytes / static_cast<double>(element_count(kShape))) - 4, bytes_a_weight, 0.01);
  }
}

}  // namespace
}  // namespace brume::testing
