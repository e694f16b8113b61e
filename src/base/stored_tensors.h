#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/array.h"

namespace brume {

using Metadata = std::map<std::string, std::string>;

// Named tensors that are read one at a time, wherever they are kept. Copies keep their source open.
struct StoredTensors {
  std::string where;  // for messages: usually the file
  TensorTypes types;
  std::function<Array(const std::string&)> read;
  Metadata metadata;
};

}  // namespace brume
