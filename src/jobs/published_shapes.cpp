#include "jobs/published_shapes.h"

#include "models/clip_text.h"
#include "models/flux_transformer.h"
#include "models/t5.h"
#include "models/unet.h"
#include "models/wan_transformer.h"

namespace brume {
namespace {

// The settings that shape a weight and are not at their defaults.
constexpr auto kSd1Unet = R"({"cross_attention_dim": 768})";
constexpr auto kSd2Unet = R"({"cross_attention_dim": 1024, "use_linear_projection": true})";
constexpr auto kSdxlUnet = R"({"cross_attention_dim": 2048, "use_linear_projection": true,
    "block_out_channels": [320, 640, 1280], "transformer_layers_per_block": [1, 2, 10],
    "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"],
    "up_block_types": ["CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"],
    "addition_embed_type": "text_time"})";
constexpr auto kFluxTransformer = R"({"guidance_embeds": true})";
constexpr auto kClipLarge = R"({"hidden_size": 768, "intermediate_size": 3072})";
constexpr auto kClipHuge = R"({"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 23})";
constexpr auto kClipGiant =
    R"({"hidden_size": 1280, "intermediate_size": 5120, "num_hidden_layers": 32, "projection_dim": 1280})";
constexpr auto kT5 = R"({"d_model": 4096, "d_ff": 10240, "num_heads": 64, "num_layers": 24,
    "feed_forward_proj": "gated-gelu"})";
constexpr auto kSmallWan = R"({"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 30})";
constexpr auto kImageWan = R"({"in_channels": 36, "image_dim": 1280, "added_kv_proj_dim": 5120})";

template <class Network, class Config = Network::Config>
TensorTypes shapes_of(std::string_view settings, auto... more) {
  Parameters parameters("published", {});
  const Network network(parameters.root(), Config(ModelConfig(settings, "a published model")), more...);
  return parameters.stored_types();
}

}  // namespace

std::vector<std::pair<std::string, ModelShapes>> published_shapes() {
  const auto unet = [](const char* settings) { return shapes_of<UNet, UNetConfig>(settings); };
  const auto video = [](const char* settings) {
    return ModelShapes{{"transformer", shapes_of<wan::Transformer>(settings)}};
  };
  const TensorTypes clip = shapes_of<ClipTextEncoder>(kClipLarge);
  return {{"SD 1", {{"unet", unet(kSd1Unet)}, {"text_encoder", clip}}},
          {"SD 2", {{"unet", unet(kSd2Unet)}, {"text_encoder", shapes_of<ClipTextEncoder>(kClipHuge)}}},
          {"SDXL",
           {{"unet", unet(kSdxlUnet)},
            {"text_encoder", clip},
            {"text_encoder_2", shapes_of<ClipTextEncoder>(kClipGiant, /*projects=*/true)}}},
          {"Flux",
           {{"transformer", shapes_of<flux::Transformer>(kFluxTransformer)},
            {"text_encoder", clip},
            {"text_encoder_2", shapes_of<T5Encoder>(kT5)}}},
          {"Wan 1.3B", video(kSmallWan)},
          {"Wan 14B", video("{}")},
          {"Wan image-to-video", video(kImageWan)}};
}

}  // namespace brume
