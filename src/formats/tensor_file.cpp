#include "formats/tensor_file.h"

#include "base/safetensors.h"

namespace brume {

StoredTensors open_tensor_file(const Path& file) {
  const auto opened = std::make_shared<const SafetensorsFile>(file);
  return {file, opened->types(), [opened](const std::string& name) { return opened->read(name); },
          opened->metadata()};
}

}  // namespace brume
