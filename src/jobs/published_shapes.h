#pragma once

#include "formats/lora.h"

namespace brume {

// The denoisers and text encoders of the published models, by family ("SDXL"), for which nearly every LoRA is
// made. They need no files.
[[nodiscard]] std::vector<std::pair<std::string, ModelShapes>> published_shapes();

}  // namespace brume
