#pragma once

#include "diffusion/guidance.h"
#include "diffusion/sampler.h"
#include "jobs/encoders.h"
#include "jobs/step_denoiser.h"

namespace brume {

// Turns prompts into pictures or clips, with the weights that are in the engine, as the sampling options say.
// Every host of its mesh makes the same calls. Frozen encoders are on engine.local().
class Painter {
 public:
  Painter(Engine& engine, const Family& family, const Options& options);  // an InputError names a bad option

  [[nodiscard]] Extent extent() const { return extent_; }
  void resize(Extent extent);  // to that of noise from elsewhere

  // One picture's starting noise. It depends only on the seed and the picture's number.
  [[nodiscard]] Array noise(Index number) const;

  // What sample() needs for a batch with these prompts. Only this uses the encoders: that of images too, if
  // continues_picture().
  [[nodiscard]] Arrays condition(std::span<const std::string> prompts);
  [[nodiscard]] bool continues_picture() const { return !family_->first_frame_conditioning(extent_).empty(); }

  // The final latents for a batch of noise. `evaluated` is called after each evaluation of the denoiser.
  [[nodiscard]] Array sample(
      const Arrays& conditioning, const Array& noise, const std::function<void()>& evaluated = [] {});

  [[nodiscard]] Array decode(const Array& latents, std::optional<Index> tile = {});  // of one picture

  // Pictures to draw, each known by its number.
  struct Commission {
    Index count;
    std::function<std::string(Index)> prompt;
    std::function<Array(Index)> noise;
    bool decodes = true;
  };

  // Loads the frozen weights as each are needed, and frees them again. `receive` gets each picture's final
  // latents, which it may decode if the commission says so.
  void paint(const Commission& commission, const std::function<void(Index, const Array&)>& receive);

  [[nodiscard]] Index rows_for(Index pictures) const { return guidance_.active() ? 2 * pictures : pictures; }
  [[nodiscard]] Index batch_size() const { return batch_size_; }  // the most pictures to sample at once

 private:
  struct Batch;

  void frame_picture(bool size_is_fixed);
  [[nodiscard]] std::vector<Batch> batches_of(const Commission& commission) const;
  [[nodiscard]] std::vector<Arrays> condition_some(const Commission& commission,
                                                   std::span<const Batch> batches);

  Engine* engine_;
  Engine* text_engine_;
  const Family* family_;
  const Options* options_;
  Extent extent_;
  std::optional<Array> first_frame_;
  Arrays encoded_frame_;          // once condition() has needed it
  std::optional<Array> control_;  // the picture that a ControlNet follows
  Index batch_size_;
  Shape latent_shape_;
  Sampler sampler_;
  Guidance guidance_;
  TextEncoders text_;
  std::unique_ptr<Autoencoder> encoder_;
  std::unique_ptr<Autoencoder> decoder_;
  StepDenoiser denoise_;
};

}  // namespace brume
