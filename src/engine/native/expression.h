#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/native/plan.h"
#include "graph/op.h"

namespace brume::native {

// Element-wise work that has not been done yet, so that a whole chain of it can become one loop. All the
// views in an expression have one shape. Floats are float32 throughout, and are rounded only when they are
// stored.
struct Expression {
  using Ptr = std::shared_ptr<const Expression>;

  DType dtype = DType::F32;
  std::optional<View> view;  // it is these elements, or
  double constant = 0;       // if it has no arguments, this number, or
  Function function{};       // this function of the arguments
  std::vector<Ptr> arguments;
  int size = 1;  // of the tree

  [[nodiscard]] static Ptr of(const View& view);
  [[nodiscard]] static Ptr of(double constant, DType dtype);
  [[nodiscard]] static Ptr of(Function function, std::vector<Ptr> arguments, DType dtype);
};

// The expression with every view rearranged, or null if one of them cannot be.
using Rearrangement = std::function<std::optional<View>(const View&)>;
[[nodiscard]] Expression::Ptr rearranged(const Expression::Ptr& expression, const Rearrangement& rearrange);

// These add the steps that compute `value` into `destination`.
void add_store(Plan& plan, const Expression::Ptr& value, const View& destination);
// The destination is dense, and has the axes of `shape`, with size 1 for those that are reduced.
void add_reduction(Plan& plan, Reduction kind, const Expression::Ptr& value, const Shape& shape,
                   const View& destination);

}  // namespace brume::native
