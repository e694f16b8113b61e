#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "base/safetensors.h"
#include "storage/model_folder.h"

namespace brume {

// The tensors of one part of a diffusers model, such as its "unet" folder, from one safetensors file or
// several.
class WeightFiles {
 public:
  // Fetches the full-precision weights, or else the fp16 variant, and checks every header.
  // An InputError names a missing or damaged file.
  [[nodiscard]] static WeightFiles open(const ModelFolder& component);

  // Whether open() has anything to try. Downloads nothing.
  [[nodiscard]] static bool exist_in(const ModelFolder& component);

  [[nodiscard]] const TensorTypes& types() const { return types_; }
  [[nodiscard]] Array read(const std::string& name) const;  // mapped, in the file's own type

  // For messages: the file, or the index of the shards.
  [[nodiscard]] const std::string& describe() const { return description_; }

 private:
  WeightFiles() = default;

  void add_file(const ModelFolder& component, const std::string& file);
  void add_shards(const ModelFolder& component, const std::string& index);

  std::string description_;
  std::vector<SafetensorsFile> files_;
  TensorTypes types_;
  std::map<std::string, std::size_t> file_of_;
};

}  // namespace brume
