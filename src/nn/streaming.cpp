#include "nn/streaming.h"

#include <algorithm>
#include <deque>
#include <format>
#include <ranges>
#include <set>
#include <utility>

#include "base/time_spent.h"

namespace brume {
namespace {

// Of the buffers through which values pass, from the host and back to it.
constexpr std::string_view kValues = "streamed/";

std::string value_buffer(Index node, int output) { return std::format("{}{}.{}", kValues, node, output); }

std::string buffer_of(Tensor x) {
  const auto* input = std::get_if<op::Input>(&x.node().op);
  return input != nullptr ? input->name : value_buffer(x.id(), x.output());
}

// A function of arguments of some types, cut wherever a block starts or ends.
struct Stages {
  Stages(const Compiled::Trace& trace, TensorTypes argument_types) : types(std::move(argument_types)) {
    Graph whole;
    NamedTensors arguments;
    for (const auto& [name, type] : types) arguments[name] = whole.input(std::string(kValues) + name, type);
    for (const auto& [name, result] : trace(arguments)) {
      whole.output(name, result);
      results[name] = buffer_of(result);
    }
    cut(whole);
  }

  TensorTypes types;
  std::deque<Graph> graphs;
  std::map<std::string, std::string> results;   // their buffers
  std::map<std::string, std::size_t> last_use;  // the stage, of each value
  std::set<std::string> common;                 // values that no argument changes, such as a position bias
  Arrays common_values;

 private:
  void cut(const Graph& whole) {
    struct Copy {
      std::size_t stage;
      Tensor tensor;
    };
    std::map<std::string, Copy> copies;
    const auto pass_on = [&](const std::string& buffer, std::size_t to) {
      Graph& maker = graphs[copies.at(buffer).stage];
      if (!maker.outputs().contains(buffer)) maker.output(buffer, copies.at(buffer).tensor);
      last_use[buffer] = to;
    };
    const auto operand = [&](Tensor x) {
      const std::string buffer = buffer_of(x);
      const std::size_t stage = graphs.size() - 1;
      if (const auto* input = std::get_if<op::Input>(&x.node().op)) {
        if (buffer.starts_with(kValues)) last_use[buffer] = stage;
        return graphs.back().input(*input, x.type());
      }
      if (copies.at(buffer).stage == stage) return copies.at(buffer).tensor;
      pass_on(buffer, stage);
      return graphs.back().input(buffer, x.type());
    };
    const auto varies = [&](Tensor x) {
      return buffer_of(x).starts_with(kValues) && !common.contains(buffer_of(x));
    };

    const std::vector<bool> live = whole.live_nodes();
    std::string block;
    for (const auto& [id, node] : std::views::enumerate(whole.nodes())) {
      if (!live[id] || std::holds_alternative<op::Input>(node.op)) continue;
      if (std::exchange(block, node.origin.block) != node.origin.block || graphs.empty())
        graphs.emplace_back("streamed");
      const Tensors operands(std::from_range, std::views::transform(node.operands, operand));
      for (const Tensor y : graphs.back().add(node.op, operands, node.types)) {
        const std::string buffer = value_buffer(id, y.output());
        copies[buffer] = {graphs.size() - 1, y};
        if (std::ranges::none_of(node.operands, varies)) common.insert(buffer);
      }
    }
    for (const std::string& buffer : std::views::values(results)) pass_on(buffer, graphs.size());
  }
};

// One call on its way through the stages.
struct Call {
  Stages* stages;
  Arrays values;

  [[nodiscard]] Array& value(const std::string& buffer) {
    return (stages->common.contains(buffer) ? stages->common_values : values)[buffer];
  }

  void run(Engine& engine, Program& program, std::size_t stage) {
    const Graph& graph = stages->graphs[stage];
    for (const std::string& buffer : std::views::keys(graph.inputs()))
      if (buffer.starts_with(kValues)) engine.write(buffer, value(buffer));
    program.run();
    for (const std::string& buffer : std::views::keys(graph.outputs())) value(buffer) = engine.read(buffer);
    std::erase_if(values, [&](const auto& named) { return stages->last_use[named.first] <= stage; });
  }
};

void load_inputs(Engine& engine, const Graph& graph, std::span<const StreamedWeights> weights,
                 std::set<const Parameter*>& loaded) {
  for (const auto& [parameters, stored] : weights)
    for (const Parameter& parameter : parameters->all())
      if (graph.inputs().contains(parameter.buffer.name) && loaded.insert(&parameter).second)
        parameter.load(engine, stored);
}

}  // namespace

std::vector<Arrays> run_streamed(Engine& engine, const Compiled::Trace& trace,
                                 std::span<const StreamedWeights> weights, std::span<const Arrays> calls) {
  for (const auto& [parameters, stored] : weights) parameters->check(stored);
  std::deque<Stages> versions;
  std::vector<Call> states;
  std::size_t count = 0;
  for (const Arrays& arguments : calls) {
    const TensorTypes types = types_of(arguments);
    const auto known = std::ranges::find(versions, types, &Stages::types);
    Call& call =
        states.emplace_back(known != versions.end() ? &*known : &versions.emplace_back(trace, types));
    for (const auto& [name, values] : arguments) call.values[std::string(kValues) + name] = values;
    count = std::max(count, call.stages->graphs.size());
  }

  for (std::size_t stage = 0; stage < count; ++stage) {
    std::set<const Parameter*> loaded;
    for (Stages& version : versions) {
      if (stage >= version.graphs.size()) continue;
      const Graph& graph = version.graphs[stage];
      load_inputs(engine, graph, weights, loaded);
      const std::unique_ptr<Program> program = [&] {
        const Timed timed(Activity::Compiling);
        return engine.compile(graph);
      }();
      for (Call& call : states)
        if (call.stages == &version) call.run(engine, *program, stage);
    }
    engine.release(kValues);
    for (const StreamedWeights& model : weights) model.parameters->release(engine);
  }

  std::vector<Arrays> results;
  for (Call& call : states) {
    Arrays& named = results.emplace_back();
    for (const auto& [name, buffer] : call.stages->results) named[name] = call.value(buffer);
  }
  return results;
}

}  // namespace brume
