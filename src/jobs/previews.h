#pragma once

#include "jobs/painter.h"
#include "jobs/run_folder.h"

namespace brume {

// Labelled grids of samples, drawn during training from fixed noise.
class Previews {
 public:
  [[nodiscard]] static bool wanted(const Options& options) {
    return options.sample_every || !options.sample_prompts.empty() || options.enable_ssim ||
           (options.eval_every && options.enable_generate_video_for_eval);
  }

  Previews(Engine& engine, const Family& family, const Options& options);

  // Encodes the prompts now, for text encoders that will not change, so that they need not stay in memory.
  void encode_prompts();

  [[nodiscard]] bool continues_picture() const { return painter_.continues_picture(); }

  // With enable_ssim, it reports their similarity to those of step 0.
  void draw(const RunFolder& run, Index steps_done);

 private:
  [[nodiscard]] std::vector<Array> sample();  // each prompt's latents
  void compare(const RunFolder& run, Index steps_done, const Array& latents, std::span<const Array> pictures);

  const Options* options_;
  std::vector<std::string> prompts_;
  Painter painter_;
  std::vector<Arrays> encoded_;  // for each batch
};

}  // namespace brume
