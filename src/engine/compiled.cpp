#include "engine/compiled.h"

#include <algorithm>
#include <utility>

#include "graph/graph.h"

namespace brume {

Compiled::Compiled(Engine& engine, std::string name, Trace trace)
    : engine_(&engine), name_(std::move(name)), trace_(std::move(trace)) {}

Compiled::Version& Compiled::version_for(const Arrays& arguments) {
  Version version{};
  for (const auto& [name, values] : arguments) version.types[name] = values.type();
  if (const auto known = std::ranges::find(versions_, version.types, &Version::types);
      known != versions_.end())
    return *known;

  Graph graph;
  NamedTensors inputs;
  for (const auto& [name, type] : version.types) inputs[name] = graph.input(name_ + "/in/" + name, type);
  for (const auto& [name, result] : trace_(inputs)) {
    graph.output(name_ + "/out/" + name, result);
    version.results.push_back(name);
  }
  version.program = engine_->compile(graph);
  version.flops = flop_count(graph);
  return versions_.emplace_back(std::move(version));
}

Arrays Compiled::operator()(const Arrays& arguments) {
  const Version& version = version_for(arguments);
  for (const auto& [name, values] : arguments) engine_->write(name_ + "/in/" + name, values);
  version.program->run();
  flops_ = version.flops;
  Arrays results;
  for (const std::string& name : version.results) results[name] = engine_->read(name_ + "/out/" + name);
  return results;
}

}  // namespace brume
