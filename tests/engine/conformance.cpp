#include "engine/conformance.h"

#include <ranges>

#include "engine/native/native_engine.h"
#include "engine/reference.h"
#include "graph/gradients.h"
#include "support/engines.h"
#include "support/expect.h"

namespace brume::testing {

Tensor Example::input(const Array& values, bool constant) {
  const std::string name = "input" + std::to_string(inputs.size());
  inputs[name] = values;
  return graph.input({.name = name, .constant = constant}, values.type());
}

Tensor Example::variable(const Shape& shape, std::optional<DType> dtype) {
  return variables.emplace_back(input(random_.normal(shape).to(dtype.value_or(dtype_))));
}

void Example::output(Tensor y) { graph.output("output" + std::to_string(graph.outputs().size()), y); }

void Example::output_with_gradients(Tensor y) {
  output(y);
  const Tensor loss = sum(y * input(normal(y.shape())));
  for (const auto [i, gradient] : std::views::enumerate(gradients(loss, variables)))
    graph.output("gradient" + std::to_string(i), gradient);
  graph.output("loss", loss);
}

void check_examples(Engine& engine, DType dtype, Index seeds, const std::function<void(Example&)>& build,
                    double float32_tolerance) {
  for (Index seed = 0; seed < seeds; ++seed) {
    Example example(seed, dtype);
    build(example);
    engine.write_all(example.inputs);
    engine.compile(example.graph)->run();
    for (const auto& [name, expected] : evaluate_exactly(example.graph, example.inputs)) {
      if (name == "loss") continue;  // its terms cancel
      double tolerance = dtype == DType::BF16 ? 0.015 : float32_tolerance;
      if (!is_float(example.graph.outputs().at(name).dtype())) tolerance = 0;
      EXPECT_LE(relative_error(engine.read(name), expected), tolerance)
          << name << " " << to_string(expected.shape()) << ", seed " << seed;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Engines, Conformance,
    ::testing::Values(
        Subject{"native_float32", [] { return make_native_engine(); }, DType::F32},
        Subject{"native_bfloat16", [] { return make_native_engine({.bfloat16 = true}); }, DType::BF16},
        Subject{"native_widened", [] { return make_native_engine({.bfloat16 = false}); }, DType::BF16},
        Subject{"xla_float32", [] { return make_xla_engine(xla_under_test()); }, DType::F32},
        Subject{"xla_bfloat16", [] { return make_xla_engine(xla_under_test()); }, DType::BF16}),
    [](const auto& subject) { return subject.param.name; });

}  // namespace brume::testing
