#pragma once

namespace brume {

// One visitor made of several lambdas.
template <class... Cases>
struct Overloaded : Cases... {  // NOLINT(misc-multiple-inheritance)
  using Cases::operator()...;
};

}  // namespace brume
