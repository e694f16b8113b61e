#pragma once

#include <memory>
#include <optional>

#include "families/autoencoder.h"
#include "models/clip_processor.h"
#include "models/clip_vision.h"
#include "models/wan_vae.h"

namespace brume::wan {

// The networks that see pixels.
struct PixelNetworks {
  struct Vision {
    ClipVisionEncoder encoder;
    ClipProcessor processor;
  };

  VaeConfig config;
  Encoder encoder;
  Decoder decoder;
  std::optional<Vision> vision;  // for image-to-video

  // The first frame's "condition": a mask of the frames that are given, and then their latents.
  [[nodiscard]] Index condition_channels() const {
    return config.frames_per_latent() + config.latent_channels;
  }
};

// Frames of more than `tile` pixels squared go through the VAE in tiles.
[[nodiscard]] std::unique_ptr<Autoencoder> make_autoencoder(Engine& engine, const PixelNetworks& networks,
                                                            DType dtype, Index tile);

}  // namespace brume::wan
