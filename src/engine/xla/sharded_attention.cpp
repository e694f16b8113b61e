// Attention runs on each device's own part, in a region that the partitioner leaves alone.
#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "engine/xla/attention.h"
#include "graph/attention_piece.h"

namespace brume::xla {
namespace {

// How the context axis divides the work.
enum class Scheme : std::uint8_t {
  None,
  Ulysses,     // devices exchange tokens for heads, and each attends over all tokens
  Ring,        // each keeps its queries, and keys and values go round
  SharedKeys,  // each keeps its queries and has all keys, as for a short text
};

Values local_attention(Lowering& lowering, const AttentionCall& call) {
  using enum AttentionSettings::Kernel;
  const AttentionSettings& settings = lowering.target().attention;
  if (settings.kernel == Best && fits_cudnn(lowering.target(), call)) return cudnn_attention(lowering, call);
  return blockwise_attention(lowering, call, call.is_backward() ? settings.backward : settings.forward);
}

class ShardedAttention {
 public:
  ShardedAttention(Lowering& lowering, const AttentionCall& call)
      : lowering_(&lowering),
        call_(call),
        whole_(lowering.target().attention.kernel == AttentionSettings::Kernel::DotProduct ||
               call.queries() < lowering.target().attention.least_tokens),
        queries_(
            mesh().sharding_of(call.x[0].shape(), {"batch", call.form.causal ? "" : "tokens", "heads", ""})),
        scheme_(choose_scheme()) {
    if (scheme_ == Scheme::Ulysses) queries_[2].append_range(std::exchange(queries_[1], {}));
    keys_ = queries_;
    if (scheme_ == Scheme::SharedKeys) keys_[1].clear();
  }

  Values run() {
    if (mesh().devices() == 1) return narrowed(attend(call_));
    const Sharding log_sums{queries_[0], queries_[2], queries_[1]};
    std::vector inputs{queries_, keys_, keys_};
    if (call_.form.has_bias) {
      const bool shared = call_.x[3].shape()[0] == 1;
      inputs.push_back({shared ? std::vector<MeshAxis>{} : queries_[0], queries_[2], queries_[1], {}});
    }
    if (call_.form.has_lengths) inputs.push_back({queries_[0]});
    if (!call_.is_backward()) return on_each_device(inputs, {queries_, log_sums});
    inputs.append_range(std::array{queries_, log_sums, queries_});
    return on_each_device(inputs, {queries_, keys_, keys_});
  }

 private:
  [[nodiscard]] const Mesh& mesh() const { return lowering_->target().mesh; }
  [[nodiscard]] Module& module() const { return lowering_->module(); }

  [[nodiscard]] Scheme choose_scheme() const {
    const Index parts = mesh().sizes[Context];
    if (queries_[1].empty()) return Scheme::None;
    if (call_.keys() % parts != 0 || call_.keys() < call_.queries()) return Scheme::SharedKeys;
    const bool heads_divide = mesh().shard_type(call_.x[0].type, queries_).shape[2] % parts == 0;
    const bool can_ring = !call_.form.has_bias && !call_.form.has_lengths;
    if (can_ring && (lowering_->target().attention.ring || !heads_divide)) return Scheme::Ring;
    return heads_divide ? Scheme::Ulysses : Scheme::SharedKeys;
  }

  [[nodiscard]] Values attend(const AttentionCall& call) const {
    return whole_ ? blockwise_attention(*lowering_, call, {call.queries(), call.keys()})
                  : local_attention(*lowering_, call);
  }

  [[nodiscard]] Values narrowed(Values results) const {
    for (const auto& [result, type] : std::views::zip(results, call_.result_types()))
      result = module().convert(result, type.dtype);
    return results;
  }

  Values on_each_device(const std::vector<Sharding>& inputs, const std::vector<Sharding>& outputs) {
    Types local;
    for (const auto& [x, sharding] : std::views::zip(call_.x, inputs))
      local.push_back(mesh().shard_type(x.type, sharding));
    const auto body = [&](const Values& x) {
      const AttentionCall call{call_.form, x};
      if (scheme_ == Scheme::Ring)
        return narrowed(call.is_backward() ? ring_backward(call) : ring_forward(call));
      Values results = attend(call);
      if (scheme_ == Scheme::SharedKeys && call.is_backward())
        for (const int i : {1, 2}) results[i] = sum_over_context(results[i]);
      return narrowed(results);
    };
    const auto list = [](const std::vector<Sharding>& shardings) {
      return std::format(
          "#sdy.sharding_per_value<{::}>",
          std::views::transform(shardings, [](const Sharding& each) { return sharding_text(each); }));
    };
    std::vector<std::string_view> axes;
    for (const auto& [name, size] : std::views::zip(kMeshAxisNames, mesh().sizes))
      if (size > 1) axes.push_back(name);
    return module().add(
        "sdy.manual_computation", call_.x, call_.result_types(),
        std::format("in_shardings = {}, out_shardings = {}, manual_axes = #sdy<manual_axes{{{:n}}}>",
                    list(inputs), list(outputs), axes),
        {module().region(local, body, "sdy.return")});
  }

  // The devices that differ only in their place along the context axis.
  [[nodiscard]] std::vector<Shape> rings() const {
    std::vector<Shape> all;
    for (Index device = 0; device < mesh().devices(); ++device) {
      Mesh::Sizes place = mesh().place_of(device);
      if (place[Context] != 0) continue;
      for (all.emplace_back(); place[Context] < mesh().sizes[Context]; ++place[Context])
        all.back().push_back(mesh().device_at(place));
    }
    return all;
  }

  [[nodiscard]] Value sum_over_context(const Value& x) const {
    const std::vector<Shape> groups = rings();
    const Value wide = module().convert(x, DType::F32);
    return module().add(
        "all_reduce", {wide}, wide.type,
        std::format("replica_groups = dense<{}> : tensor<{}x{}xi64>, use_global_device_ids, {}", groups,
                    groups.size(), groups[0].size(), module().new_channel()),
        {module().combiner("add")});
  }

  [[nodiscard]] Value pass_on(const Value& x) const {
    Shape sources;
    Shape targets;
    for (Shape& ring : rings()) {
      sources.append_range(ring);
      std::ranges::rotate(ring, ring.begin() + 1);
      targets.append_range(ring);
    }
    return module().add(
        "collective_permute", {x}, x.type,
        std::format("source_target_pairs = {}, {}", pairs_text(sources, targets), module().new_channel()));
  }

  [[nodiscard]] Values ring_forward(AttentionCall call) const {
    Values whole = attend(call);
    for (Index turn = 1; turn < mesh().sizes[Context]; ++turn) {
      for (const int i : {1, 2}) call.x[i] = pass_on(call.x[i]);
      whole.append_range(attend(call));
      whole = lowering_->trace(whole,
                               [](const Tensors& x) { return merge_attention({x[0], x[1]}, {x[2], x[3]}); });
    }
    return whole;
  }

  // The gradients of keys and values travel with them, and are home after a full turn.
  [[nodiscard]] Values ring_backward(AttentionCall call) const {
    Values totals;
    for (Index turn = 0; turn < mesh().sizes[Context]; ++turn) {
      if (turn > 0)
        for (const int i : {1, 2}) call.x[i] = pass_on(call.x[i]);
      Values parts = attend(call);
      for (std::size_t i = 0; i < parts.size(); ++i) {
        parts[i] = module().convert(parts[i], DType::F32);
        if (turn > 0) parts[i] = module().add("add", {totals[i], parts[i]}, parts[i].type);
      }
      totals = {parts[0], pass_on(parts[1]), pass_on(parts[2])};
    }
    return totals;
  }

  Lowering* lowering_;
  AttentionCall call_;
  bool whole_;  // in one block, whatever its size
  Sharding queries_;
  Sharding keys_;
  Scheme scheme_;
};

}  // namespace

Types AttentionCall::result_types() const {
  if (is_backward()) return {x[0].type, x[1].type, x[2].type};
  return {x[0].type, {DType::F32, permuted(x[0].shape(), {0, 2, 1})}};
}

Values sharded_attention(Lowering& lowering, const AttentionCall& call) {
  return ShardedAttention(lowering, call).run();
}

}  // namespace brume::xla
