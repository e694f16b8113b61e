#include "families/component.h"

namespace brume {

void Component::check() const {
  if (stored) parameters.check(stored());
}

void Component::load(Engine& engine, std::uint64_t seed) const {
  if (stored)
    parameters.load(engine, stored());
  else
    parameters.initialize(engine, seed);
}

}  // namespace brume
