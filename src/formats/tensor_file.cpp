#include "formats/tensor_file.h"

#include "base/safetensors.h"
#include "formats/containers/file_view.h"
#include "formats/containers/flax_file.h"
#include "formats/containers/torch_file.h"
#include "formats/flax_names.h"
#include "formats/quantised_weights.h"

namespace brume {
namespace {

StoredTensors open_safetensors(const Path& file) {
  const auto opened = std::make_shared<const SafetensorsFile>(file);
  return {file, opened->types(), [opened](const std::string& name) { return opened->read(name); },
          opened->metadata()};
}

StoredTensors open_by_contents(const Path& file) {
  std::string start(FileView(file).bytes().substr(0, 9));
  start.resize(9);
  const auto first = static_cast<std::uint8_t>(start.front());
  // The length of a safetensors header may begin like any of the others. The header follows it.
  if (start.back() == '{') return open_safetensors(file);
  if (start.starts_with("GGUF")) refuse_quantisation(file.string(), "GGUF");
  if (start.starts_with("PK\3\4")) return open_torch_archive(file);
  if (first == 0x80 && start[1] >= 2 && start[1] <= 5) return open_torch_stream(file);  // a pickle's protocol
  const bool is_map = (first > 0x80 && first <= 0x8f) || first == 0xde || first == 0xdf;  // of MessagePack
  if (is_map) return tensors_from_flax(open_flax_file(file));
  // This reader says what is wrong with such a file, and recognises Git LFS's pointers.
  if (file.extension() == ".safetensors" || start.starts_with("version ")) return open_safetensors(file);
  damaged_file(file, "it begins like no safetensors, PyTorch or Flax file");
}

}  // namespace

StoredTensors open_tensor_file(const Path& file) { return dequantised(open_by_contents(file)); }

}  // namespace brume
