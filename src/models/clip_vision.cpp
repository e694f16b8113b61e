#include "models/clip_vision.h"

#include <ranges>

namespace brume {
namespace {

constexpr Index kColours = 3;

}  // namespace

ClipVisionEncoder::Config::Config(const ModelConfig& file)
    : ClipLayer::Config(file, 768, 12),
      side(file.integer("image_size", 224, {1, 4096})),
      patch(file.integer("patch_size", 32)) {
  file.require({{"model_type", R"("clip_vision_model")"}, {"num_channels", "3"}});
  if (patch > side) file.refuse("patch_size", "it may be at most image_size");
}

ClipVisionEncoder::ClipVisionEncoder(const Scope& root, const Config& config, bool projects)
    : config_(config),
      class_embedding_(
          &root.declare("vision_model.embeddings.class_embedding",
                        {.shape = {config.width}, .init = {Init::Kind::Normal, kClipEmbeddingDeviation}})),
      patch_embedding_(root / "vision_model.embeddings.patch_embedding", kColours, config.width,
                       Shape(2, config.patch), /*bias=*/false),
      position_embedding_(root / "vision_model.embeddings.position_embedding", config.tokens(), config.width,
                          kClipEmbeddingDeviation),
      pre_layernorm_(root / "vision_model.pre_layrnorm", config.width, config.epsilon),
      layers_(clip_layers(root / "vision_model.encoder.layers", config)),
      post_layernorm_(root / "vision_model.post_layernorm", config.width, config.epsilon),
      visual_projection_(when<Linear>(projects, root / "visual_projection", config.width,
                                      config.projected_width, LinearOptions{.bias = false})) {}

Tensor ClipVisionEncoder::penultimate_state(Tensor pixels) const {
  Graph& graph = pixels.graph();
  const Index batch = pixels.dim(0);
  const Tensor first = (*class_embedding_)(graph, pixels.dtype()).broadcast({batch, 1, config_.width});
  Tensor x = concat({first, patch_embedding_.of_patches(pixels).reshape({batch, -1, config_.width})}, 1);
  x = pre_layernorm_((x + position_embedding_(graph.iota(config_.tokens()))).to(pixels.dtype()));
  for (const ClipLayer& layer : layers_ | std::views::take(config_.layers - 1)) x = layer(x);
  return x;
}

}  // namespace brume
