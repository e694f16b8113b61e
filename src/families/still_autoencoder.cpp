#include "families/still_autoencoder.h"

#include <utility>

#include "models/tiles.h"

namespace brume {
namespace {

class StillAutoencoder final : public Autoencoder {
 public:
  StillAutoencoder(Engine& engine, Compiled::Trace encode, Compiled::Trace decode)
      : encode_(engine, "encode_pixels", std::move(encode)), decode_(engine, "decode", std::move(decode)) {}

  Arrays encode(const Array& pixels) override { return encode_({{"pixels", pixels}}); }

  Array decode(const Array& latents, std::optional<Index> tile) override {
    const auto whole = [&](const Array& part) { return decode_({{"latents", part}}).at("pixels"); };
    if (!tile) return whole(latents);
    return without_frames(in_tiles(as_clips(latents), {*tile, 1},
                                   [&](const Array& part) { return as_clips(whole(without_frames(part))); }));
  }

 private:
  static Array as_clips(const Array& pictures) {
    const Shape& shape = pictures.shape();
    return pictures.reshape({shape[0], 1, shape[1], shape[2], shape[3]});
  }

  static Array without_frames(const Array& clips) {
    const Shape& shape = clips.shape();
    return clips.reshape({shape[0], shape[2], shape[3], shape[4]});
  }

  Compiled encode_;
  Compiled decode_;
};

}  // namespace

std::unique_ptr<Autoencoder> make_still_autoencoder(Engine& engine, Compiled::Trace encode,
                                                    Compiled::Trace decode) {
  return std::make_unique<StillAutoencoder>(engine, std::move(encode), std::move(decode));
}

}  // namespace brume
