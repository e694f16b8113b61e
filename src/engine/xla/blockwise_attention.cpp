// Attention in plain StableHLO, as two loops that hold one block of scores at a time.
#include <limits>

#include "engine/xla/attention.h"
#include "graph/attention_piece.h"
#include "graph/ops.h"

namespace brume::xla {
namespace {

// The fewest blocks, or a few more if that saves padding them.
Index count_blocks(Index tokens, Index most) {
  const Index fewest = ceil_div(tokens, most);
  for (Index count = fewest; 2 * count <= 3 * fewest; ++count)
    if (tokens % count == 0) return count;
  return fewest;
}

// Tokens in equal blocks.
struct Blocking {
  Blocking(Index tokens, Index most) : count(count_blocks(tokens, most)), size(ceil_div(tokens, count)) {}
  [[nodiscard]] Index padded() const { return count * size; }

  Index count, size;
};

// Which axis of an operand runs over the queries and which over the keys, or -1.
struct TokenAxes {
  int queries = -1;
  int keys = -1;
};

class Blockwise {
 public:
  Blockwise(Lowering& lowering, const AttentionCall& call, AttentionSettings::Blocks blocks)
      : lowering_(&lowering),
        call_(call),
        queries_(call.queries(), blocks.queries),
        keys_(call.keys(), blocks.keys),
        axes_{{.queries = 1}, {.keys = 1}, {.keys = 1}},
        padded_(call.x) {
    if (call.form.has_bias) axes_.push_back({2, 3});
    if (call.form.has_lengths) axes_.emplace_back();
    if (call.is_backward()) axes_.append_range(std::vector<TokenAxes>{{1}, {2}, {1}});
    for (std::size_t i = 0; i < padded_.size(); ++i) {
      if (axes_[i].queries >= 0) padded_[i] = module().pad(padded_[i], axes_[i].queries, queries_.padded());
      if (axes_[i].keys >= 0) padded_[i] = module().pad(padded_[i], axes_[i].keys, keys_.padded());
    }
  }

  Values forward() {
    const Types types = call_.result_types();
    const Values results = module().loop(
        queries_.count, {filled(types[0], 1, queries_.padded()), filled(types[1], 2, queries_.padded())},
        [&](const Value& row, const Values& all) {
          const Values part = forward_row(row);
          return Values{module().put_block(all[0], 1, row, part[0]),
                        module().put_block(all[1], 2, row, part[1])};
        });
    return {module().slice(results[0], 1, 0, call_.queries()),
            module().slice(results[1], 2, 0, call_.queries())};
  }

  Values backward() {
    const Values start{filled(call_.x[0].type, 1, queries_.padded()),
                       filled(call_.x[1].type, 1, keys_.padded()),
                       filled(call_.x[2].type, 1, keys_.padded())};
    Values totals = module().loop(queries_.count, start, [&](const Value& row, const Values& outer) {
      return module().loop(keys_.count, outer, [&](const Value& column, Values sums) {
        const Values parts = on_block(row, column, [](const AttentionPiece& piece, const Tensors& x) {
          return piece.backward(*(x.end() - 3), *(x.end() - 2), x.back());
        });
        for (std::size_t i = 0; i < sums.size(); ++i) {
          const Value& index = i == 0 ? row : column;
          const Value before = module().take_block(sums[i], 1, index, parts[i].shape()[1]);
          sums[i] =
              module().put_block(sums[i], 1, index, module().add("add", {before, parts[i]}, before.type));
        }
        return sums;
      });
    });
    for (std::size_t i = 0; i < totals.size(); ++i)
      totals[i] = module().slice(totals[i], 1, 0, call_.x[i].shape()[1]);
    return totals;
  }

 private:
  [[nodiscard]] Module& module() const { return lowering_->module(); }

  [[nodiscard]] Value filled(TensorType like, int axis, Index size, double value = 0) const {
    like.shape[axis] = size;
    return module().constant(value, {DType::F32, like.shape});
  }

  Values forward_row(const Value& row) {
    const auto attend = [&](const Value& column) {
      return on_block(row, column,
                      [](const AttentionPiece& piece, const Tensors&) { return piece.forward(); });
    };
    if (keys_.count == 1) return attend(module().constant(0));
    const Types types = call_.result_types();
    const Values nothing{filled(types[0], 1, queries_.size),
                         filled(types[1], 2, queries_.size, -std::numeric_limits<double>::infinity())};
    return module().loop(keys_.count, nothing, [&](const Value& column, Values so_far) {
      so_far.append_range(attend(column));
      return lowering_->trace(so_far,
                              [](const Tensors& x) { return merge_attention({x[0], x[1]}, {x[2], x[3]}); });
    });
  }

  Values on_block(const Value& row, const Value& column,
                  const std::function<Tensors(const AttentionPiece&, const Tensors&)>& compute) {
    Values block = padded_;
    for (std::size_t i = 0; i < block.size(); ++i) {
      if (axes_[i].queries >= 0)
        block[i] = module().take_block(block[i], axes_[i].queries, row, queries_.size);
      if (axes_[i].keys >= 0) block[i] = module().take_block(block[i], axes_[i].keys, column, keys_.size);
    }
    block.append_range(std::array{row, column});
    return lowering_->trace(block, [&](const Tensors& x) {
      AttentionPiece piece(call_.form, x);
      piece.query_numbers = piece.query_numbers + *(x.end() - 2) * static_cast<double>(queries_.size);
      piece.key_numbers = piece.key_numbers + x.back() * static_cast<double>(keys_.size);
      if (keys_.padded() != call_.keys()) {
        const Tensor keys = x[0].graph().fill(static_cast<double>(call_.keys()), {DType::I32, {1}});
        piece.lengths = piece.lengths ? minimum(piece.lengths, keys) : keys;
      }
      return compute(piece, {x.begin(), x.end() - 2});
    });
  }

  Lowering* lowering_;
  AttentionCall call_;
  Blocking queries_;
  Blocking keys_;
  std::vector<TokenAxes> axes_;  // of each operand
  Values padded_;
};

}  // namespace

Values blockwise_attention(Lowering& lowering, const AttentionCall& call, AttentionSettings::Blocks blocks) {
  Blockwise attention(lowering, call, blocks);
  return call.is_backward() ? attention.backward() : attention.forward();
}

}  // namespace brume::xla
