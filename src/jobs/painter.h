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

  // What sample() needs for a batch with these prompts. Only this uses the text encoders.
  [[nodiscard]] Arrays condition(std::span<const std::string> prompts);

  // The final latents for a batch of noise. `evaluated` is called after each evaluation of the denoiser.
  [[nodiscard]] Array sample(
      Arrays conditioning, const Array& noise, const std::function<void()>& evaluated = [] {});

  [[nodiscard]] Array decode(const Array& latents);  // of one picture

  // Loads the frozen weights as each are needed, frees them again, and draws `count` pictures of one prompt.
  // `receive` gets each one's final latents, which it may decode if `decodes`.
  void paint(const std::string& prompt, Index count, const std::function<Array(Index)>& noise, bool decodes,
             const std::function<void(Index, const Array&)>& receive);

  [[nodiscard]] Index batch_size() const { return batch_size_; }  // the most pictures to sample at once

 private:
  Engine* engine_;
  const Family* family_;
  const Options* options_;
  ImageSize size_;
  Index batch_size_;
  Shape latent_shape_;
  Sampler sampler_;
  Guidance guidance_;
  Encoders encoders_;
  Compiled denoise_;
  Compiled decode_;
};

}  // namespace brume
