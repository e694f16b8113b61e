#include "engine/compiled.h"

#include <algorithm>
#include <utility>

namespace brume {
namespace {

AxisNames batch_first(const Shape& shape) {
  AxisNames axes(shape.size(), "");
  if (!axes.empty()) axes[0] = "batch";
  return axes;
}

}  // namespace

Compiled::Compiled(Engine& engine, std::string name, Trace trace, std::optional<RematPolicy> remat)
    : engine_(&engine), name_(std::move(name)), trace_(std::move(trace)), remat_(std::move(remat)) {}

Compiled::Version& Compiled::version_for(const TensorTypes& arguments) {
  if (const auto known = std::ranges::find(versions_, arguments, &Version::types); known != versions_.end())
    return *known;

  Version version{.types = arguments};
  Graph graph(name_);
  NamedTensors inputs;
  for (const auto& [name, type] : arguments)
    inputs[name] = graph.input({.name = name_ + "/in/" + name, .axes = batch_first(type.shape)}, type);
  for (const auto& [name, result] : trace_(inputs)) {
    graph.output(name_ + "/out/" + name, result, batch_first(result.shape()));
    version.results.push_back(name);
  }
  version.program = remat_ ? engine_->compile(*rematerialize(graph, *remat_)) : engine_->compile(graph);
  version.flops = flop_count(graph);
  return versions_.emplace_back(std::move(version));
}

const Program& Compiled::prepare(const TensorTypes& arguments) {
  const Version& version = version_for(arguments);
  flops_ = version.flops;
  return *version.program;
}

Readings Compiled::start(const Arrays& arguments) {
  const Version& version = version_for(types_of(arguments));
  for (const auto& [name, values] : arguments)
    engine_->write(name_ + "/in/" + name, values, batch_first(values.shape()));
  version.program->run();
  flops_ = version.flops;
  Readings results;
  for (const std::string& name : version.results)
    results[name] = engine_->start_reading(name_ + "/out/" + name);
  return results;
}

Arrays Compiled::operator()(const Arrays& arguments) { return wait_for(start(arguments)); }

TensorTypes types_of(const Arrays& arrays) {
  TensorTypes types;
  for (const auto& [name, values] : arrays) types[name] = values.type();
  return types;
}

Arrays wait_for(const Readings& readings) {
  Arrays arrays;
  for (const auto& [name, reading] : readings) arrays[name] = reading.get();
  return arrays;
}

}  // namespace brume
