#include "families/wan/autoencoder.h"

#include <algorithm>

#include "engine/compiled.h"
#include "families/latent_distribution.h"
#include "graph/formulas.h"
#include "models/tiles.h"

namespace brume::wan {
namespace {

// The channels [begin, begin + count) of `from` become those from `at` on of `to`.
void copy_channels(const Array& from, Index begin, Index count, const Array& to, Index at) {
  const Index from_width = from.shape().back();
  const Index to_width = to.shape().back();
  const std::span in = from.values<float>();
  const std::span out = to.values<float>();
  for (Index i = 0; i < from.size() / from_width; ++i)
    std::ranges::copy(in.subspan((i * from_width) + begin, count), out.begin() + (i * to_width) + at);
}

Array with_channels(Shape shape, Index channels) {
  shape.back() = channels;
  return {DType::F32, std::move(shape)};
}

class VideoAutoencoder final : public Autoencoder {
 public:
  VideoAutoencoder(Engine& engine, const PixelNetworks& networks, DType dtype, Index tile)
      : networks_(networks),
        config_(networks.config),
        dtype_(dtype),
        tile_(std::max<Index>(tile / config_.downscale(), 4)),
        encode_(engine, "encode_pixels", config_.frames_per_latent(),
                [this](const Chunk& in) { return trace_encoder(in); }),
        decode_(engine, "decode", 1, [this](const Chunk& in) { return trace_decoder(in); }),
        see_(engine, "encode_picture",
             [this](const NamedTensors& in) { return trace_vision(in.at("pictures")); }) {}

  Arrays encode(const Array& pixels) override {
    const Index channels = config_.latent_channels;
    const Array moments = moments_of(pixels);
    Arrays encoded{{"mean", with_channels(moments.shape(), channels)},
                   {"deviation", with_channels(moments.shape(), channels)}};
    copy_channels(moments, 0, channels, encoded["mean"], 0);
    copy_channels(moments, channels, channels, encoded["deviation"], 0);
    if (!networks_.vision) return encoded;
    std::vector<Array> pictures(pixels.shape()[0]);
    for (Index i = 0; i < std::ssize(pictures); ++i) pictures[i] = pixels.row(i).row(0);
    encoded.merge(condition_on(stack(pictures), pixels.shape()[1]));
    return encoded;
  }

  Array decode(const Array& latents, std::optional<Index> tile) override {
    return in_tiles(latents, {std::min(tile_, tile.value_or(tile_)), 1},
                    [&](const Array& part) { return decode_(part); });
  }

  // The VAE sees each picture followed by grey frames.
  Arrays condition_on(const Array& pictures, Index frames) override {
    if (!networks_.vision) return {};
    const Shape shape{pictures.shape()[0], frames, pictures.shape()[1], pictures.shape()[2], 3};
    const Array clips(DType::F32, shape);
    for (Index i = 0; i < shape[0]; ++i)
      std::ranges::copy(pictures.row(i).bytes(), clips.row(i).bytes().begin());
    const Array moments = moments_of(clips);

    const Array condition = with_channels(moments.shape(), networks_.condition_channels());
    for (Index i = 0; i < shape[0]; ++i) std::ranges::fill(condition.row(i).row(0).values<float>(), 1.0F);
    copy_channels(moments, 0, config_.latent_channels, condition, config_.frames_per_latent());
    Arrays conditioning = see_({{"pictures", pictures}});
    conditioning["condition"] = condition;
    return conditioning;
  }

 private:
  // The normalised latents' means, and then their deviations.
  Array moments_of(const Array& pixels) {
    return in_tiles(pixels, {tile_ * config_.downscale(), config_.downscale()},
                    [&](const Array& tile) { return encode_(tile); });
  }

  [[nodiscard]] Chunk trace_encoder(const Chunk& in) const {
    Chunk out = networks_.encoder({in.frames.to(dtype_), in.caches});
    const auto [mean, deviation] = distribution_in(out.frames);
    const Tensor scale = channel_constants(mean.graph(), config_.latents_deviation);
    out.frames = concat(
        {(mean - channel_constants(mean.graph(), config_.latents_mean)) / scale, deviation / scale}, -1);
    return out;
  }

  [[nodiscard]] Chunk trace_decoder(const Chunk& in) const {
    Graph& graph = in.frames.graph();
    const Tensor latents = in.frames * channel_constants(graph, config_.latents_deviation) +
                           channel_constants(graph, config_.latents_mean);
    Chunk out = networks_.decoder({latents.to(dtype_), in.caches});
    out.frames = out.frames.to(DType::F32);
    return out;
  }

  [[nodiscard]] NamedTensors trace_vision(Tensor pictures) const {
    const auto& [encoder, processor] = networks_.vision.value();
    return {{"image_embeds", encoder.penultimate_state(processor(pictures).to(dtype_)).to(DType::F32)}};
  }

  const PixelNetworks& networks_;
  const VaeConfig& config_;
  DType dtype_;
  Index tile_;  // in latents
  ChunkedNetwork encode_;
  ChunkedNetwork decode_;
  Compiled see_;
};

}  // namespace

std::unique_ptr<Autoencoder> make_autoencoder(Engine& engine, const PixelNetworks& networks, DType dtype,
                                              Index tile) {
  return std::make_unique<VideoAutoencoder>(engine, networks, dtype, tile);
}

}  // namespace brume::wan
