#pragma once

#include <optional>
#include <vector>

#include "base/files.h"
#include "formats/export_format.h"

namespace brume {

struct ExportRequest {
  std::string source;  // a run, a checkpoint, a model or a LoRA
  std::string destination;
  std::optional<ExportFormat> format;
  std::optional<DType> dtype;
  std::string base;                // of a LoRA or a single file
  std::vector<std::string> loras;  // to merge, as PATH[:SCALE]
};

// Writes the destination, which must not exist, whole or not at all.
void export_weights(const ExportRequest& request);

}  // namespace brume
