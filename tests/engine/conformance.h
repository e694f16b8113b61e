#pragma once

#include <gtest/gtest.h>

#include "base/random.h"
#include "engine/engine.h"
#include "graph/ops.h"

namespace brume::testing {

// A graph on seeded random inputs.
class Example {
 public:
  explicit Example(Index seed, DType dtype = DType::F32) : random_(seed, "example"), dtype_(dtype) {}

  Index size(Index least, Index most) { return least + random_.below(most - least + 1); }
  bool coin() { return random_.below(2) == 0; }

  Tensor input(const Array& values, bool constant = false);
  // A normal input that gradients are taken for, in the example's type unless another is given.
  Tensor variable(const Shape& shape, std::optional<DType> dtype = {});
  Array normal(const Shape& shape) { return random_.normal(shape).to(dtype_); }

  void output(Tensor y);
  void output_with_gradients(Tensor y);  // of a random weighted sum of y, which is the output "loss"

  Graph graph;
  Arrays inputs;
  Tensors variables;

 private:
  Random random_;
  DType dtype_;
};

// Builds an example from each seed, and compares every output with the float64 reference.
void check_examples(Engine& engine, DType dtype, Index seeds, const std::function<void(Example&)>& build,
                    double float32_tolerance = 3e-6);

// Runs each test on every engine, in both types.
struct Subject {
  std::string name;
  std::function<std::unique_ptr<Engine>()> make_engine;
  DType dtype;
};

inline void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.name; }

class Conformance : public ::testing::TestWithParam<Subject> {
 protected:
  void check(Index seeds, const std::function<void(Example&)>& build, double float32_tolerance = 3e-6) {
    check_examples(*engine_, dtype_, seeds, build, float32_tolerance);
  }

  std::unique_ptr<Engine> engine_ = GetParam().make_engine();
  DType dtype_ = GetParam().dtype;
};

}  // namespace brume::testing
