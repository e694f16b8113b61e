#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace brume {

// What the backward pass keeps from inside each block. The rest is computed again from the block's inputs.
// Values are chosen by their nodes' labels, or by these:
inline constexpr std::string_view kProducts = "products";          // every matrix product with a weight
inline constexpr std::string_view kBlockInputs = "hidden_states";  // which are always kept somewhere
inline constexpr std::string_view kActivations = "activations";    // all but what is made of weights alone

struct RematPolicy {
  std::vector<std::string> saved;      // on the device
  std::vector<std::string> offloaded;  // in the host's memory
};

// The same function as `graph`, which holds a forward and a backward pass, in less memory and more time.
[[nodiscard]] std::unique_ptr<Graph> rematerialize(const Graph& graph, const RematPolicy& policy);

// Roughly what the backward pass of `graph` keeps of the forward one on the devices, inputs aside.
[[nodiscard]] Index saved_bytes(const Graph& graph);

}  // namespace brume
