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
      epsilon(static_cast<float>(file.positive("layer_norm_eps", 1e-5))),
      quick_gelu(file.choice("hidden_act", true, kActivations)) {
  file.require({{"model_type", R"("clip_text_model")"}, {"attention_dropout", "0"}});
  if (width % heads != 0) file.refuse("num_attention_heads", "it must divide hidden_size");
}

ClipTextEncoder::ClipTextEncoder(const Scope& root, const Config& config)
    : config_(config),
      token_embedding_(root / "text_model.embeddings.token_embedding", config.vocabulary, config.width,
                       kEmbeddingDeviation),
      position_embedding_(root / "text_model.embeddings.position_embedding", config.positions, config.width,
                          kEmbeddingDeviation),
      final_layer_norm_(root / "text_model.final_layer_norm", config.width, config.epsilon) {
  for (Index i = 0; i < config.layers; ++i)
    layers_.push_back({root / "text_model.encoder.layers" / i, config});
}

Tensor ClipTextEncoder::Layer::operator()(Tensor x) const {
  const auto block = at.block(x);
  x = x + self_attn(layer_norm1(x));
  const Tensor h = fc1(layer_norm2(x));
  return x + fc2(config.quick_gelu ? brume::quick_gelu(h) : gelu(h));
}

Tensor ClipTextEncoder::operator()(Tensor ids, DType dtype) const {
  Tensor x = token_embedding_(ids);
  x = (x + position_embedding_(ids.graph().iota(ids.dim(1)))).to(dtype);
  for (const Layer& layer : layers_) x = layer(x);
  return final_layer_norm_(x);
}

std::optional<std::string> ClipTextEncoder::native_name(const std::string& stored) {
  if (stored.ends_with("position_ids") || stored == "logit_scale") return std::nullopt;
  return stored.starts_with("text_model.") ? stored : "text_model." + stored;
}

}  // namespace brume
