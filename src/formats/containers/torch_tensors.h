#pragma once

#include "base/stored_elements.h"
#include "base/stored_tensors.h"
#include "formats/containers/pickle.h"

// The tensors that PyTorch's pickles describe, as views of storages that are kept outside the pickle.
namespace brume {

struct TorchStorage {
  std::string key;
  std::string type;  // "torch.FloatStorage"
  Index size = 0;    // in elements

  // These throw an InputError that names `file`.
  [[nodiscard]] static TorchStorage of(const Pickle::Value& persistent, const Path& file);
  [[nodiscard]] Index bytes(const Path& file) const;
};

// Where a file keeps its storages, by their keys.
struct TorchStorages {
  std::function<Index(const std::string& key)> bytes;  // -1 for one that is absent
  std::function<Array(const std::string& key, Index offset, const TensorType& type)> read;
};

// The tensors of the pickle's dictionary, or of its "state_dict". Other entries are left out, but `nested`
// adds those of the dictionaries directly in it, under their own names.
[[nodiscard]] StoredTensors torch_tensors(const Pickle& pickle, const TorchStorages& storages,
                                          const Path& file, bool nested = false);

}  // namespace brume
