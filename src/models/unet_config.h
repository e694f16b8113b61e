#pragma once

#include <vector>

#include "base/model_config.h"
#include "models/embeddings.h"
#include "models/resnet.h"
#include "models/spatial_transformer.h"

namespace brume {

// The settings of diffusers' UNet2DConditionModel. Those that are not implemented are refused.
struct UNetConfig {
  enum class Kind : std::uint8_t { Whole, ControlNet };  // the second has only the way down and the middle

  explicit UNetConfig(const ModelConfig& file, Kind of_kind = Kind::Whole);

  struct Level {
    Index width, layers;
    bool attends_down, attends_up;
    TransformerSpec transformer;
  };

  Kind kind;
  Index in_channels, out_channels, text_width;
  std::vector<Level> levels;  // from the largest picture to the smallest
  ResnetSpec resnet{};
  bool has_middle;
  Sinusoids time_waves;

  // SDXL's: a pooled text and some numbers, each as waves, are added to the time embedding.
  struct Addition {
    Index width;  // of all that
    Sinusoids waves;
  };
  std::optional<Addition> addition;
};

}  // namespace brume
