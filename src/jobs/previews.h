#pragma once

#include "jobs/painter.h"
#include "jobs/run_folder.h"

namespace brume {

// Labelled grids of samples, drawn during training from fixed noise.
class Previews {
 public:
  [[nodiscard]] static bool wanted(const Options& options) {
    return options.sample_every || !options.sample_prompts.empty();
  }

  Previews(Engine& engine, const Family& family, const Options& options);

  // Encodes the prompts now, for text encoders that will not change, so that they need not stay in memory.
  void encode_prompts();

  void draw(const RunFolder& run, Index steps_done);

 private:
  const Options* options_;
  std::vector<std::string> prompts_;
  Painter painter_;
  std::vector<Arrays> encoded_;  // for each batch
};

}  // namespace brume
