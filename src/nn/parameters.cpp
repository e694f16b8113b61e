#include "nn/parameters.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/finite.h"
#include "base/phase.h"
#include "base/random.h"
#include "graph/ops.h"
#include "nn/quantization.h"

namespace brume {
namespace {

// "3 missing: a, b, c", cut short when there are many.
std::string listed(std::string_view kind, const std::vector<std::string>& items) {
  constexpr std::size_t kMostShown = 8;
  if (items.empty()) return {};
  std::string text = std::format("\n  {} {}:", items.size(), kind);
  for (std::size_t i = 0; i < std::min(items.size(), kMostShown); ++i) text += "\n    " + items[i];
  return items.size() > kMostShown ? text + "\n    ..." : text;
}

Array initial_values(const ParameterSpec& spec, Random random) {
  const auto [kind, value] = spec.init;
  if (kind == Init::Kind::Uniform) return random.uniform(spec.shape, -value, value);
  const Array values = kind == Init::Kind::Normal ? random.normal(spec.shape) : Array(DType::F32, spec.shape);
  for (float& x : values.values<float>()) x = kind == Init::Kind::Normal ? x * value : value;
  return values;
}

}  // namespace

Tensor Parameter::operator()(Graph& graph) const {
  const Tensor held = graph.input(buffer, type);
  return buffer.streamed ? graph.add(op::Offload{.to_host = false}, {held}, type) : held;
}

Tensor Parameter::operator()(Graph& graph, DType dtype) const {
  if (type.dtype != DType::U8) return (*this)(graph).to(dtype);
  const Tensor codes = (*this)(graph);
  return dequantize(codes, graph.input(steps_buffer(), steps_type(type.shape)), dtype);
}

op::Input Parameter::steps_buffer() const {
  op::Input steps{buffer.name + "/steps", buffer.axes};
  steps.axes.back().units = 0;
  return steps;
}

void Parameter::write(Engine& engine, const Array& resident) const {
  if (type.dtype != DType::U8) {
    engine.write(buffer.name, resident.to(type.dtype), buffer.axes);
    return;
  }
  const auto [codes, steps] = quantize(resident);
  engine.write(buffer.name, codes, buffer.axes);
  engine.write(steps_buffer().name, steps, steps_buffer().axes);
}

void Parameter::load(Engine& engine, const StoredTensors& stored) const {
  note_progress();
  Array values = stored.read(name);
  if (is_float(type.dtype)) {
    values = values.to(type.dtype);
  } else if (values.dtype() != DType::BF16) {
    values = values.to(DType::F32);
  }
  if (!is_finite(values))
    fail<InputError>(
        "Tensor {} of {} holds NaN or infinity. The file is damaged, or comes from a run that "
        "diverged: use another copy.",
        name, stored.where);
  if (!buffer.streamed) {
    write(engine, to_resident(values));
    return;
  }
  // The engine may keep it for longer than `stored` lives.
  const auto fetch = [self = *this, read = stored.read] {
    return self.to_resident(read(self.name).to(self.type.dtype));
  };
  engine.write_streamed(buffer.name, fetch, buffer.axes);
}

Array Parameter::to_resident(const Array& stored) const {
  return spec.channels_last ? channels_last(stored) : stored.reshape(type.shape);
}

Array Parameter::to_stored(const Array& resident) const {
  return spec.channels_last ? channels_first(resident) : resident.reshape(spec.shape);
}

Scope Parameters::root() { return {*this, {}}; }

const Parameter& Parameters::declare(const std::string& name, ParameterSpec spec) {
  Shape resident = spec.shape;
  if (spec.channels_last) std::rotate(resident.begin() + 1, resident.begin() + 2, resident.end());
  if (spec.parts > 1) {
    resident[0] /= spec.parts;
    resident.insert(resident.begin(), spec.parts);
    if (!spec.axes.empty()) spec.axes.insert(spec.axes.begin(), "");
  }
  op::Input buffer{.name = model_ + "/" + name, .axes = spec.axes, .constant = storage_.frozen};
  // Biases and norms are tiny and are applied in float32, so rounding frozen ones would save nothing.
  DType dtype = storage_.frozen && spec.shape.size() == 1 ? DType::F32 : storage_.dtype;
  if (storage_.quantized && spec.multiplies && !spec.channels_last) dtype = DType::U8;
  if (spec.precise) dtype = DType::F32;
  return all_.emplace_back(name, std::move(buffer), TensorType{dtype, resident}, std::move(spec));
}

Index Parameters::count() const {
  Index total = 0;
  for (const Parameter& parameter : all_) total += parameter.type.size();
  return total;
}

void Parameters::check(const StoredTensors& stored) const {
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  TensorTypes rest = stored.types;
  for (const Parameter& parameter : all_) {
    const auto found = rest.extract(parameter.name);
    if (!found) {
      missing.push_back(parameter.name);
    } else if (found.mapped().shape != parameter.spec.shape || !is_float(found.mapped().dtype)) {
      misshapen.push_back(std::format("{} is {}, not floats of {}", parameter.name, to_string(found.mapped()),
                                      to_string(parameter.spec.shape)));
    }
  }
  std::vector<std::string> surplus;
  for (const auto& [name, type] : rest) surplus.push_back(name);
  const std::string problems =
      listed("missing", missing) + listed("misshapen", misshapen) + listed("not in the model", surplus);
  if (!problems.empty())
    fail<InputError>(
        "The tensors of {} do not fit the {} that its configuration describes.{}\n"
        "Check that the weights and config.json come from the same model.",
        stored.where, model_, problems);
}

void Parameters::load(Engine& engine, const StoredTensors& stored) const {
  check(stored);
  for (const Parameter& parameter : all_) parameter.load(engine, stored);
}

void Parameters::initialize(Engine& engine, std::uint64_t seed) const {
  for (const Parameter& parameter : all_) {
    const Array values = initial_values(parameter.spec, Random(seed, parameter.buffer.name));
    parameter.write(engine, parameter.to_resident(values));
  }
}

void Parameters::release(Engine& engine) const { engine.release(model_ + "/"); }

TensorTypes Parameters::stored_types() const {
  TensorTypes types;
  for (const Parameter& parameter : all_)
    types[parameter.name] = {parameter.type.dtype, parameter.spec.shape};
  return types;
}

StoredTensors Parameters::stored(const BufferReader& read) const {
  const auto by_name = std::make_shared<std::map<std::string, const Parameter*>>();
  for (const Parameter& parameter : all_) by_name->emplace(parameter.name, &parameter);
  return {"the trained " + model_, stored_types(), [by_name, read](const std::string& name) {
            const Parameter& parameter = *by_name->at(name);
            return parameter.to_stored(read(parameter.buffer.name));
          }};
}

Scope Scope::operator/(std::string_view name) const {
  return {*parameters_, path_.empty() ? std::string(name) : std::format("{}.{}", path_, name)};
}

const Parameter& Scope::declare(std::string_view name, ParameterSpec spec) const {
  return parameters_->declare((*this / name).path_, std::move(spec));
}

Graph::Within Scope::block(Tensor x) const {
  return {x.graph(), {.block = parameters_->model() + "/" + path_}};
}

}  // namespace brume
