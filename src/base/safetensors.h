#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/stored_elements.h"
#include "base/stored_tensors.h"

namespace brume {

// A safetensors file. Opening checks its whole header; tensors are mapped one at a time, as they are read.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(Path file);  // an InputError names a missing or damaged file

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] const TensorTypes& types() const { return types_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }

  [[nodiscard]] Array read(const std::string& name) const;
  [[nodiscard]] Arrays read_all() const;

 private:
  Path path_;
  TensorTypes types_;
  Metadata metadata_;
  std::map<std::string, std::pair<Index, Encoding>> places_;  // the offset of each tensor in the file
};

// Writes atomically, asking `fetch` for one tensor at a time.
void write_safetensors(const Path& file, const TensorTypes& types,
                       const std::function<Array(const std::string&)>& fetch, const Metadata& metadata = {});
void write_safetensors(const Path& file, const Arrays& arrays, const Metadata& metadata = {});

}  // namespace brume
