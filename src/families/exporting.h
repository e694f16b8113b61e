#pragma once

#include <optional>
#include <string_view>

#include "formats/export_format.h"
#include "formats/stored_model.h"

// What a family may have to say when its model is exported.
namespace brume {

// How one part is about to be written.
struct PartExport {
  std::string_view part;
  ExportFormat format = ExportFormat::Diffusers;
  std::optional<DType> dtype;  // unset keeps the stored types
  ModelConfig config;
};

struct FolderLayout {
  void (*write)(const StoredModel& model, const Path& folder);
  const char* last_file;  // whose presence shows that the folder is whole
};

}  // namespace brume
