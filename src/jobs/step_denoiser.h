#pragma once

#include "families/family.h"

namespace brume {

// A family's denoiser at each step of a sampler. With use_magcache, some steps skip its blocks.
class StepDenoiser {
 public:
  StepDenoiser(Engine& engine, const Family& family, const Options& options, Index steps);

  // Steps come in order, from 0.
  [[nodiscard]] Array operator()(Arrays conditioning, const Array& latents, float timestep, Index step);

 private:
  Engine* engine_;
  std::vector<bool> skipped_;  // empty without use_magcache
  Compiled whole_;
  Compiled without_blocks_;
};

}  // namespace brume
