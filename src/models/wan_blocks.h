#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "nn/dropout.h"
#include "nn/layers.h"

// The blocks of Wan's transformer. Throughout, tokens are [batch, tokens, width].
namespace brume::wan {

struct BlockSpec {
  Index heads, head_width, mlp_width;
  float epsilon;
  bool normalizes_cross_attention;
  bool sees_image;
  Index width = heads * head_width;
};

// What every block is given beside the video's tokens.
struct Conditions {
  Tensor time;   // F32 [batch, 6 * width]
  Tensor turns;  // of the video's tokens
  Tensor text;
  Tensor image;  // if the model sees one
  Dropout dropout;
};

// Shifts, scales and gates: a learnt table plus what the time gives.
class Modulation {
 public:
  Modulation(const Scope& at, Index count, Index width);

  // F32 [batch, count * width], or [batch, width] for all alike -> `count` of F32 [batch, 1, width]
  Tensors operator()(Tensor time) const;

 private:
  const Parameter* table_;
};

// The keys and values of one source of tokens. Keys, like queries, are normalised across all heads together.
struct Source {
  Scope at;
  BlockSpec spec;
  std::array<std::string_view, 3> names{"to_k", "to_v", "norm_k"};

  LinearOptions by_head{.out = {"heads", spec.heads}};
  Linear to_k{at / names[0], spec.width, spec.width, by_head};
  Linear to_v{at / names[1], spec.width, spec.width, by_head};
  RmsNorm norm_k{at / names[2], spec.width, spec.epsilon};

  // What the queries [batch, queries, heads, head_width] find in the tokens: [batch, queries, width]
  Tensor operator()(Tensor q, Tensor tokens, Tensor turns = {}) const;
};

struct Attention {
  Scope at;
  BlockSpec spec;

  Linear to_q{at / "to_q", spec.width, spec.width, {.out = {"heads", spec.heads}}};
  RmsNorm norm_q{at / "norm_q", spec.width, spec.epsilon};
  Source source{at, spec};
  Linear to_out{at / "to_out.0", spec.width, spec.width, {.out = "embed", .in = {"heads", spec.heads}}};

  [[nodiscard]] Tensor queries(Tensor x) const;
};

// The video attends to itself, then to the text and the image.
struct Block {
  Scope at;
  BlockSpec spec;

  Modulation modulation{at, 6, spec.width};
  Attention attn1{at / "attn1", spec};
  std::optional<LayerNorm> norm2 =
      when<LayerNorm>(spec.normalizes_cross_attention, at / "norm2", spec.width, spec.epsilon);
  Attention attn2{at / "attn2", spec};
  std::optional<Source> image =
      when<Source>(spec.sees_image, at / "attn2", spec,
                   decltype(Source::names){"add_k_proj", "add_v_proj", "norm_added_k"});
  Linear ff_in{at / "ffn.net.0.proj", spec.width, spec.mlp_width, {.out = "mlp"}};
  Linear ff_out{at / "ffn.net.2", spec.mlp_width, spec.width, {.out = "embed", .in = "mlp"}};

  Tensor operator()(Tensor x, const Conditions& given) const;

  [[nodiscard]] Tensor self_attention(Tensor x, Tensor turns) const;
  [[nodiscard]] Tensor cross_attention(Tensor x, const Conditions& given) const;
  [[nodiscard]] Tensor feed_forward(Tensor x, const Dropout& dropout) const;
};

}  // namespace brume::wan
