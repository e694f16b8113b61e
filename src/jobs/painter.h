#pragma once

#include "diffusion/guidance.h"
#include "diffusion/sampler.h"
#include "jobs/encoders.h"

namespace brume {

// Turns prompts into pictures, with the weights that are in the engine, as the sampling options say.
class Painter {
 public:
  Painter(Engine& engine, const Family& family, const Options& options);  // an InputError names a bad option

  // One picture's starting noise. It depends only on the seed and the picture's number.
  [[nodiscard]] Array noise(Index number) const;
  [[nodiscard]] Index evaluations() const { return sampler_.evaluations; }

  // The final latents for a batch of noise. `evaluated` is called after each evaluation of the denoiser.
  [[nodiscard]] Array sample(
      std::span<const std::string> prompts, const Array& noise,
      const std::function<void()>& evaluated = [] {});

  [[nodiscard]] Array decode(const Array& latents);  // of one picture

  [[nodiscard]] Index batch_size() const { return batch_size_; }  // the most pictures to sample at once

 private:
  const Options* options_;
  Index batch_size_;
  Shape latent_shape_;
  Sampler sampler_;
  Guidance guidance_;
  Encoders encoders_;
  Compiled denoise_;
  Compiled decode_;
};

}  // namespace brume
