#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "graph/remat.h"

namespace brume {

using NamedTensors = std::map<std::string, Tensor>;
using Readings = std::map<std::string, Reading>;

// A function of arrays that is traced and compiled the first time that it meets their types. The first axis
// of each argument and result, if it has any, is the batch.
class Compiled {
 public:
  using Trace = std::function<NamedTensors(const NamedTensors&)>;

  // Its arguments and results pass through the buffers below "name/".
  Compiled(Engine& engine, std::string name, Trace trace, std::optional<RematPolicy> remat = {});

  // Does not wait for the devices. With `only`, no other result is read.
  Readings start(const Arrays& arguments, const std::optional<std::string>& only = {});
  Arrays operator()(const Arrays& arguments);

  const Program& prepare(const TensorTypes& arguments);                            // compiles ahead
  [[nodiscard]] std::unique_ptr<Graph> trace(const TensorTypes& arguments) const;  // without recomputation

  [[nodiscard]] std::string result_buffer(const std::string& result) const {
    return name_ + "/out/" + result;
  }

  [[nodiscard]] double flops() const { return flops_; }  // of the last call, without recomputation

 private:
  struct Version {
    TensorTypes types;
    std::vector<std::string> results;
    std::unique_ptr<Program> program;
    double flops;
  };

  Version& version_for(const TensorTypes& arguments);

  Engine* engine_;
  std::string name_;
  Trace trace_;
  std::optional<RematPolicy> remat_;
  std::vector<Version> versions_;
  double flops_ = 0;
};

[[nodiscard]] TensorTypes types_of(const Arrays& arrays);
[[nodiscard]] Arrays wait_for(const Readings& readings);

}  // namespace brume
