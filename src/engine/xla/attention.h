#pragma once

#include "engine/xla/lowering.h"

namespace brume::xla {

// Either pass of attention, with the operands of op::Attention or of op::AttentionGrad.
struct AttentionCall {
  op::Attention form;
  Values x;

  [[nodiscard]] std::size_t forward_operands() const {
    return 3 + (form.has_bias ? 1 : 0) + (form.has_lengths ? 1 : 0);
  }
  [[nodiscard]] bool is_backward() const { return x.size() > forward_operands(); }
  [[nodiscard]] Index queries() const { return x[0].shape()[1]; }
  [[nodiscard]] Index keys() const { return x[1].shape()[1]; }
  [[nodiscard]] Types result_types() const;
};

// Each gives the operation's results. Those after the first may give float32 in place of bfloat16.
Values sharded_attention(Lowering& lowering, const AttentionCall& call);  // over the whole mesh
Values blockwise_attention(Lowering& lowering, const AttentionCall& call, AttentionSettings::Blocks blocks);
Values cudnn_attention(Lowering& lowering, const AttentionCall& call);

[[nodiscard]] bool fits_cudnn(const Target& target, const AttentionCall& call);

}  // namespace brume::xla
