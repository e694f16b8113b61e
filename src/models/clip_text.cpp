#include "models/clip_text.h"

namespace brume {

ClipTextEncoder::Config::Config(const ModelConfig& file)
    : ClipLayer::Config(file, 512, 8),
      vocabulary(file.integer("vocab_size", 49408)),
      positions(file.integer("max_position_embeddings", 77)) {
  file.require({{"model_type", R"("clip_text_model")"}});
}

ClipTextEncoder::ClipTextEncoder(const Scope& root, const Config& config, bool projects)
    : config_(config),
      token_embedding_(root / "text_model.embeddings.token_embedding", config.vocabulary, config.width,
                       kClipEmbeddingDeviation),
      position_embedding_(root / "text_model.embeddings.position_embedding", config.positions, config.width,
                          kClipEmbeddingDeviation),
      layers_(clip_layers(root / "text_model.encoder.layers", config)),
      final_layer_norm_(root / "text_model.final_layer_norm", config.width, config.epsilon),
      text_projection_(when<Linear>(projects, root / "text_projection", config.width, config.projected_width,
                                    LinearOptions{.bias = false})) {}

Tensors ClipTextEncoder::hidden_states(Tensor ids, DType dtype) const {
  const Tensor words = token_embedding_(ids);
  Tensors states{(words + position_embedding_(ids.graph().iota(ids.dim(1)))).to(dtype)};
  for (const ClipLayer& layer : layers_) states.push_back(layer(states.back(), {.causal = true}));
  return states;
}

Tensor ClipTextEncoder::pooled(Tensor last_state, Tensor ids, Index end_token) const {
  const Tensor earliness = static_cast<double>(ids.dim(1)) - ids.graph().iota(ids.dim(1)).to(DType::F32);
  const Tensor of_ends = where(equal(ids, static_cast<double>(end_token)), earliness, 0.0);
  const Tensor is_first = equal(earliness, reduce(Reduction::Max, of_ends, {1})).reshape({ids.dim(0), -1, 1});
  const Tensor chosen = sum(where(is_first, last_state, 0.0), {1}).reshape({ids.dim(0), -1});
  const Tensor x = final_layer_norm_(chosen.to(last_state.dtype()));
  return text_projection_ ? (*text_projection_)(x) : x;
}

}  // namespace brume
