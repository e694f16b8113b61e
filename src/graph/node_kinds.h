#pragma once

#include <variant>

#include "graph/graph.h"

// Questions for the passes that read a graph.
namespace brume {

template <class... Ops>
[[nodiscard]] bool is_any(const Node& node) {
  return (std::holds_alternative<Ops>(node.op) || ...);
}

template <class... Ops>
[[nodiscard]] bool comes_from(Tensor x) {
  return is_any<Ops...>(x.node());
}

[[nodiscard]] inline bool is_map_of(const Node& node, Function function) {
  const auto* map = std::get_if<op::Map>(&node.op);
  return map != nullptr && map->function == function;
}

[[nodiscard]] inline bool is_conversion(const Node& node) { return is_map_of(node, Function::Convert); }

}  // namespace brume
