#include "models/clip_text.h"

namespace brume {
namespace {

constexpr float kEmbeddingDeviation = 0.02F;
constexpr std::array<std::string_view, 2> kActivations{"gelu", "quick_gelu"};

}  // namespace

ClipTextEncoder::Config::Config(const ModelConfig& file)
    : vocabulary(file.integer("vocab_size", 49408)),
      positions(file.integer("max_position_embeddings", 77)),
      width(file.integer("hidden_size", 512)),
      mlp_width(file.integer("intermediate_size", 2048)),
      heads(file.integer("num_attention_heads", 8)),
      layers(file.integer("num_hidden_layers", 12, ModelConfig::kDepth)),
      projected_width(file.integer("projection_dim", 512)),
      epsilon(static_cast<float>(file.positive("layer_norm_eps", 1e-5))),
      quick_gelu(file.choice("hidden_act", true, kActivations)) {
  file.require({{"model_type", R"("clip_text_model")"}, {"attention_dropout", "0"}});
  if (width % heads != 0) file.refuse("num_attention_heads", "it must divide hidden_size");
}

ClipTextEncoder::ClipTextEncoder(const Scope& root, const Config& config, bool projects)
    : config_(config),
      token_embedding_(root / "text_model.embeddings.token_embedding", config.vocabulary, config.width,
                       kEmbeddingDeviation),
      position_embedding_(root / "text_model.embeddings.position_embedding", config.positions, config.width,
                          kEmbeddingDeviation),
      final_layer_norm_(root / "text_model.final_layer_norm", config.width, config.epsilon),
      text_projection_(when<Linear>(projects, root / "text_projection", config.width, config.projected_width,
                                    LinearOptions{.bias = false})) {
  for (Index i = 0; i < config.layers; ++i)
    layers_.push_back({root / "text_model.encoder.layers" / i, config});
}

Tensor ClipTextEncoder::Layer::operator()(Tensor x) const {
  const auto block = at.block(x);
  const Tensor normalized = layer_norm1(x);
  x = x + self_attn(normalized, normalized, {.causal = true});
  const Tensor h = fc1(layer_norm2(x));
  return x + fc2(config.quick_gelu ? brume::quick_gelu(h) : gelu(h));
}

Tensors ClipTextEncoder::hidden_states(Tensor ids, DType dtype) const {
  const Tensor words = token_embedding_(ids);
  Tensors states{(words + position_embedding_(ids.graph().iota(ids.dim(1)))).to(dtype)};
  for (const Layer& layer : layers_) states.push_back(layer(states.back()));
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
