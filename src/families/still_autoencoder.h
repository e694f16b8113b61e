#pragma once

#include <memory>

#include "engine/compiled.h"
#include "families/autoencoder.h"

namespace brume {

// For still pictures. `encode` takes "pixels" to what Autoencoder::encode gives, and `decode` takes "latents"
// to "pixels".
[[nodiscard]] std::unique_ptr<Autoencoder> make_still_autoencoder(Engine& engine, Compiled::Trace encode,
                                                                  Compiled::Trace decode);

}  // namespace brume
