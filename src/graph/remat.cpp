#include "graph/remat.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "graph/node_kinds.h"
#include "graph/ops.h"

namespace brume {
namespace {

enum class Fate : std::uint8_t { Saved, Offloaded, Recomputed };

// Of each node's outputs, between the forward and the backward pass.
std::vector<Fate> decide_fates(const Graph& graph, const std::vector<bool>& live, const RematPolicy& policy) {
  const std::deque<Node>& nodes = graph.nodes();
  std::vector<bool> leaves_block(nodes.size());
  for (const auto& [id, node] : std::views::enumerate(nodes)) {
    if (!live[id] || node.origin.backward) continue;
    for (const Tensor x : node.operands)
      if (x.node().origin.block != node.origin.block) leaves_block[x.id()] = true;
  }
  std::vector fates(nodes.size(), Fate::Saved);
  std::vector<bool> of_streamed(nodes.size());  // whether it is made of one streamed weight alone
  for (const auto& [id, node] : std::views::enumerate(nodes)) {
    const auto* input = std::get_if<op::Input>(&node.op);
    of_streamed[id] =
        input != nullptr ? input->streamed : node.operands.size() == 1 && of_streamed[node.operands[0].id()];
    if (of_streamed[id] && input == nullptr && !node.origin.backward) {
      fates[id] = Fate::Recomputed;
      continue;
    }
    if (node.origin.backward || node.origin.block.empty() || input != nullptr) continue;
    const auto* product = std::get_if<op::MatMul>(&node.op);
    const auto is_in = [&](const std::vector<std::string>& names) {
      return std::ranges::contains(names, node.label) || std::ranges::contains(names, kActivations) ||
             (product != nullptr && product->batch_axes == 0 && std::ranges::contains(names, kProducts)) ||
             (leaves_block[id] && std::ranges::contains(names, kBlockInputs));
    };
    if (is_in(policy.offloaded)) {
      fates[id] = Fate::Offloaded;
    } else if (!leaves_block[id] && !is_in(policy.saved)) {
      fates[id] = Fate::Recomputed;
    }
  }
  return fates;
}

// Copies the nodes in order, and recomputes each forward value just before the backward pass first needs it.
class Rewriter {
 public:
  Rewriter(const Graph& from, const RematPolicy& policy, Graph& to)
      : from_(&from), to_(&to), live_(from.live_nodes()), fates_(decide_fates(from, live_, policy)) {}

  void run() {
    const std::set<Key> results(std::from_range,
                                std::views::values(from_->outputs()) | std::views::transform(key));
    for (int id = 0; id < std::ssize(live_); ++id) {
      if (!live_[id]) continue;
      const Node& node = from_->nodes()[id];
      const Graph::Within within(*to_, node.origin);
      if (node.origin.backward) restore_operands(id);
      Tensors operands;
      for (const Tensor x : node.operands)
        operands.push_back(node.origin.backward && is_dropped(x) ? restored_.at(key(x)) : copies_.at(key(x)));
      const auto* input = std::get_if<op::Input>(&node.op);
      const Tensors outputs =
          input ? Tensors{to_->input(*input, node.types[0])} : to_->add(node.op, operands, node.types);
      for (const Tensor y : outputs) {
        copies_[{id, y.output()}] = y;
        if (node.origin.backward && results.contains({id, y.output()})) due_.push_back(y);
        if (fates_[id] == Fate::Offloaded)
          on_host_[{id, y.output()}] = to_->add(op::Offload{}, {y}, y.type());
      }
    }
    for (const auto& [name, x] : from_->outputs())
      to_->output(name, copies_.at(key(x)), from_->output_axes(name));
  }

 private:
  using Key = std::pair<int, int>;  // a node and an output of it, in the original graph

  static Key key(Tensor x) { return {x.id(), x.output()}; }
  [[nodiscard]] bool is_dropped(Tensor x) const { return fates_[x.id()] != Fate::Saved; }

  struct Needs {
    std::set<int> recomputed;
    std::set<Key> kept;
  };

  void find_needs(Tensor x, Needs& needs) const {
    if (is_dropped(x) && restored_.contains(key(x))) return;
    if (fates_[x.id()] != Fate::Recomputed) {
      needs.kept.insert(key(x));
    } else if (needs.recomputed.insert(x.id()).second) {
      for (const Tensor operand : x.node().operands) find_needs(operand, needs);
    }
  }

  // A gradient that exists by now and is used from node `id` on.
  [[nodiscard]] Tensor pending_gradient(int id) const {
    for (int later = id; later < std::ssize(live_); ++later)
      for (const Tensor x : from_->nodes()[later].operands)
        if (live_[later] && x.id() < id && x.node().origin.backward) return x;
    return {};
  }

  void restore_operands(int id) {
    Needs needs;
    for (const Tensor x : from_->nodes()[id].operands)
      if (is_dropped(x)) find_needs(x, needs);
    if (needs.kept.empty() && needs.recomputed.empty()) return;

    // The barrier keeps a compiler from merging the work with the forward pass, and the gradient in it keeps
    // the work from being done early. It also waits for the weights' gradients so far, which nothing else
    // needs: left until the end, they would keep every block's values alive.
    Tensors held;
    for (const Key& x : needs.kept) held.push_back(on_host_.contains(x) ? on_host_.at(x) : copies_.at(x));
    held.append_range(std::exchange(due_, {}));
    const Tensor gradient = pending_gradient(id);
    if (gradient) held.push_back(copies_.at(key(gradient)));
    const Tensors released = held.empty() ? held : barrier(held);
    if (gradient) copies_[key(gradient)] = released.back();
    for (const auto& [x, y] : std::views::zip(needs.kept, released))
      restored_[x] = on_host_.contains(x) ? to_->add(op::Offload{.to_host = false}, {y}, y.type()) : y;

    for (const int again : needs.recomputed) {
      const Node& node = from_->nodes()[again];
      Tensors operands;
      for (const Tensor x : node.operands) operands.push_back(restored_.at(key(x)));
      for (const Tensor y : to_->add(node.op, operands, node.types)) restored_[{again, y.output()}] = y;
    }
  }

  const Graph* from_;
  Graph* to_;
  std::vector<bool> live_;
  std::vector<Fate> fates_;
  std::map<Key, Tensor> copies_;
  Tensors due_;  // outputs of the backward pass since the last barrier
  std::map<Key, Tensor> on_host_;
  std::map<Key, Tensor> restored_;  // as the backward pass sees them
};

}  // namespace

std::unique_ptr<Graph> rematerialize(const Graph& graph, const RematPolicy& policy) {
  auto result = std::make_unique<Graph>(graph.name());
  Rewriter(graph, policy, *result).run();
  return result;
}

Index saved_bytes(const Graph& graph) {
  const std::vector<bool> live = graph.live_nodes();
  std::set<Tensor> saved;
  for (const auto& [id, node] : std::views::enumerate(graph.nodes())) {
    if (!live[id] || !node.origin.backward) continue;
    for (Tensor x : node.operands) {
      // A compiler keeps the source of a view or of a function of one value instead.
      while (x.node().operands.size() == 1 &&
             comes_from<op::Reshape, op::Transpose, op::Broadcast, op::Annotate, op::Split, op::Map>(x))
        x = x.node().operands[0];
      if (!x.node().origin.backward && !comes_from<op::Input, op::Fill, op::Offload>(x)) saved.insert(x);
    }
  }
  Index bytes = 0;
  for (const Tensor x : saved) bytes += x.type().bytes();
  return bytes;
}

}  // namespace brume
