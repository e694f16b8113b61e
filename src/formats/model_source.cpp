#include "formats/model_source.h"

namespace brume {

StoredModel open_model(const ModelSource& source) {
  return read_model_folder(ModelFolder::open(source.name, source.access));
}

StoredPart open_part(const ModelSource& source, const StoredModel& /*model*/, const std::string& which) {
  const ModelFolder folder = ModelFolder::open(source.name, source.access);
  return read_part_folder(folder.contains(which + "/config.json") ? folder / which : folder);
}

}  // namespace brume
