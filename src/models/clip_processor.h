#pragma once

#include <vector>

#include "base/model_config.h"
#include "graph/tensor.h"

namespace brume {

// transformers' CLIPImageProcessor: a bicubic resize, perhaps a crop, and normalisation.
class ClipProcessor {
 public:
  ClipProcessor(const ModelConfig& file, Index side);  // that the encoder takes

  // F32 [batch, height, width, 3] from -1 to 1 -> [batch, side, side, 3]
  Tensor operator()(Tensor pictures) const;

 private:
  Index side_;
  bool crops_;  // the middle square; otherwise the whole picture is squeezed
  std::vector<double> mean_, deviation_;
};

}  // namespace brume
