#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "graph/tensor.h"

namespace brume {

using NamedTensors = std::map<std::string, Tensor>;

// A function of arrays that is traced and compiled the first time that it meets their types.
class Compiled {
 public:
  using Trace = std::function<NamedTensors(const NamedTensors&)>;

  // Its arguments and results pass through the buffers below "name/".
  Compiled(Engine& engine, std::string name, Trace trace);

  Arrays operator()(const Arrays& arguments);

  [[nodiscard]] double flops() const { return flops_; }  // of the last call

 private:
  struct Version {
    std::map<std::string, TensorType> types;
    std::vector<std::string> results;
    std::unique_ptr<Program> program;
    double flops;
  };

  Version& version_for(const Arrays& arguments);

  Engine* engine_;
  std::string name_;
  Trace trace_;
  std::vector<Version> versions_;
  double flops_ = 0;
};

}  // namespace brume
