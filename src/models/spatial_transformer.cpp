#include "models/spatial_transformer.h"

namespace brume {
namespace {

std::function<Tensor(Tensor)> projection(const Scope& at, const TransformerSpec& spec) {
  if (spec.linear_projection) return Linear(at, spec.width, spec.width);
  return Conv2d(at, spec.width, spec.width);
}

}  // namespace

SpatialTransformer::SpatialTransformer(const Scope& at, const TransformerSpec& spec)
    : at_(at),
      norm_(at / "norm", spec.width, spec.groups, 1e-6F),
      proj_in_(projection(at / "proj_in", spec)),
      proj_out_(projection(at / "proj_out", spec)) {
  for (Index i = 0; i < spec.layers; ++i) layers_.push_back({at / "transformer_blocks" / i, spec});
}

Tensor SpatialTransformer::Layer::operator()(Tensor x, Tensor text) const {
  const auto block = at.block(x);
  x = annotate(x, {"batch", "tokens", ""});
  x = x + attn1(norm1(x));
  x = x + attn2(norm2(x), text);
  const Tensors halves = split(gated(norm3(x)), -2, {1, 1});
  const auto half = [&](int which) { return halves[which].reshape({x.dim(0), x.dim(1), -1}); };
  const Tensor value = half(0);
  return x + out(label(value * gelu(half(1)), "ffn_activation"));
}

Tensor SpatialTransformer::operator()(Tensor x, Tensor text) const {
  const auto block = at_.block(x);
  Tensor tokens = proj_in_(norm_(x)).reshape({x.dim(0), -1, x.dim(-1)});
  for (const Layer& layer : layers_) tokens = layer(tokens, text);
  return x + proj_out_(tokens.reshape(x.shape()));
}

}  // namespace brume
