#include "nn/optimizer.h"

#include <cmath>
#include <format>
#include <limits>
#include <ranges>

#include "base/random.h"
#include "engine/memory.h"
#include "graph/gradients.h"
#include "graph/ops.h"

namespace brume {
namespace {

constexpr auto kSteps = "optimizer/steps";  // those that were taken
constexpr auto kKeep = "optimizer/keep_gradients";
constexpr auto kNorm = "optimizer/gradient_norm";

// XLA's time to fuse a program grows with the square of the weights that share its scalars.
constexpr std::size_t kWeightsInProgram = 128;

std::string rate_buffer(const Parameters& model) { return "optimizer/rate/" + model.model(); }
std::string scalar_buffer(const Parameters& model, int number) {
  return std::format("optimizer/scalar{}/{}", number, model.model());
}

// An input that is laid out, and so sharded, like the parameter.
Tensor beside(const Parameter& parameter, Graph& graph, const std::string& name, const TensorType& type) {
  return graph.input({.name = name, .axes = parameter.buffer.axes}, type);
}

// 1 - beta^steps. Where that would cancel in float32, it comes from its series.
Tensor bias_correction(double beta, Tensor steps) {
  const Tensor x = steps * std::max(std::log(beta), -100.0);
  return where(less(x, -0.01), 1 - exp(x), x * (-1 - x * (0.5 + x / 6)));
}

}  // namespace

Optimizer::Optimizer(Engine& engine, std::vector<const Parameters*> models, const OptimizerSettings& settings)
    : engine_(&engine), models_(std::move(models)), settings_(settings) {}

Footprint Optimizer::prepare() {
  if (update_.empty()) {
    Graph scalars("gradient_norm");
    build_scalars(scalars);
    update_.push_back(engine_->compile(scalars));
    for (const Parameters* model : models_) {
      for (std::size_t first = 0; first < model->all().size(); first += kWeightsInProgram) {
        Graph graph(std::format("update_{}", update_.size()));
        build_update(graph, *model, first);
        update_.push_back(engine_->compile(graph));
      }
    }
  }
  return combined(std::vector(std::from_range, std::views::transform(update_, &Program::footprint)));
}

void Optimizer::start() {
  engine_->write(kSteps, Array::scalar<std::int32_t>(0));
  for (const Parameters* model : models_) {
    for (const Parameter& parameter : model->all()) {
      const std::vector<std::string> names = state_of(parameter);
      engine_->write_zeros(names[1], parameter.type, parameter.buffer.axes);
      engine_->write_zeros(names[2], parameter.type, parameter.buffer.axes);
      if (settings_.ema_decay) engine_->write(names[3], engine_->read(names[0]), parameter.buffer.axes);
    }
  }
  clear_gradients();
}

void Optimizer::resume(const std::function<Array(const std::string&)>& read) {
  engine_->write(kSteps, read(kSteps));
  for (const Parameters* model : models_)
    for (const Parameter& parameter : model->all())
      for (const std::string& name : state_of(parameter))
        engine_->write(name, read(name), parameter.buffer.axes);
  clear_gradients();
}

void Optimizer::clear_gradients() {
  if (!settings_.accumulates) return;  // they are never read before they are set
  for (const Parameters* model : models_)
    for (const Parameter& parameter : model->all())
      engine_->write_zeros(gradient_buffer(parameter), gradient_type(parameter), parameter.buffer.axes);
}

std::string Optimizer::gradient_buffer(const Parameter& parameter) {
  return "gradient/" + parameter.buffer.name;
}

TensorType Optimizer::gradient_type(const Parameter& parameter) const {
  return {settings_.accumulates ? DType::F32 : parameter.type.dtype, parameter.type.shape};
}

// In the order of op::AdamW's outputs.
std::vector<std::string> Optimizer::state_of(const Parameter& parameter) const {
  const std::string& weight = parameter.buffer.name;
  std::vector names{weight};
  for (const std::string_view prefix : kStatePrefixes)
    if (prefix != kAveragePrefix || settings_.ema_decay) names.push_back(std::string(prefix) + weight);
  return names;
}

TensorTypes Optimizer::state() const {
  TensorTypes types{{kSteps, {DType::I32, {}}}};
  for (const Parameters* model : models_)
    for (const Parameter& parameter : model->all())
      for (const std::string& name : state_of(parameter)) types[name] = parameter.type;
  return types;
}

void Optimizer::add_gradients(Tensor loss) const {
  Graph& graph = loss.graph();
  std::vector<const Parameter*> parameters;
  Tensors weights;
  for (const Parameters* model : models_) {
    for (const Parameter& parameter : model->all()) {
      parameters.push_back(&parameter);
      weights.push_back(parameter(graph));
    }
  }
  const Tensor keep = less(0.0, graph.input(kKeep, {}));
  differentiate(loss, weights, [&](std::size_t i, Tensor gradient) {
    const std::string name = gradient_buffer(*parameters[i]);
    if (settings_.accumulates)
      gradient =
          where(keep, beside(*parameters[i], graph, name, gradient_type(*parameters[i])), 0.0) + gradient;
    graph.output(name, gradient, parameters[i]->buffer.axes);
  });
}

void Optimizer::begin_batch(bool first_of_step) {
  if (settings_.accumulates) engine_->write(kKeep, Array::scalar(first_of_step ? 0.0F : 1.0F));
}

void Optimizer::build_scalars(Graph& graph) const {
  Tensors squares;
  for (const Parameters* model : models_) {
    for (const Parameter& parameter : model->all()) {
      const Tensor gradient =
          beside(parameter, graph, gradient_buffer(parameter), gradient_type(parameter)).to(DType::F32);
      squares.push_back(sum(gradient * gradient).reshape({1}));
    }
  }
  const Tensor norm = sqrt(sum(concat(squares, 0)));
  graph.output(kNorm, norm);

  using enum op::AdamW::Scalar;
  Tensors scalars(ScalarCount);
  const Tensor before = graph.input(kSteps, {DType::I32, {}});
  const Tensor steps = (before + 1).to(DType::F32);
  scalars[Apply] = less(norm, std::numeric_limits<double>::infinity());
  scalars[Key] = bitcast(before, DType::U32) * 0x9e3779b9U;  // the golden ratio spreads the steps' keys apart
  scalars[GradientScale] =
      settings_.max_grad_norm ? minimum(*settings_.max_grad_norm / (norm + 1e-6), 1) : graph.fill(1);
  scalars[RootScale] = 1 / sqrt(bias_correction(settings_.beta2, steps));
  // As in diffusers, the average forgets quickly at first: its decay is at most t / (9 + t), and 0 at step 1.
  scalars[AverageRate] =
      where(less(steps, 2), 1, maximum(9 / (steps + 9), 1 - settings_.ema_decay.value_or(0)));
  graph.output(kSteps, where(scalars[Apply], before + 1, before));

  for (const Parameters* model : models_) {
    const Tensor rate = graph.input(rate_buffer(*model), {});
    scalars[StepSize] = rate / bias_correction(settings_.beta1, steps);
    scalars[Decay] = rate * settings_.weight_decay;
    for (int i = 0; i < ScalarCount; ++i) graph.output(scalar_buffer(*model, i), scalars[i]);
  }
}

void Optimizer::build_update(Graph& graph, const Parameters& model, std::size_t first) const {
  using enum op::AdamW::Scalar;
  Tensors scalars;
  for (int i = 0; i < ScalarCount; ++i) {
    const DType number = i == Key ? DType::U32 : DType::F32;
    scalars.push_back(graph.input(scalar_buffer(model, i), {i == Apply ? DType::Bool : number, {}}));
  }
  for (const Parameter& parameter :
       model.all() | std::views::drop(first) | std::views::take(kWeightsInProgram)) {
    const std::vector<std::string> names = state_of(parameter);
    Tensors operands = scalars;
    operands.push_back(beside(parameter, graph, gradient_buffer(parameter), gradient_type(parameter)));
    for (const std::string& name : names) operands.push_back(beside(parameter, graph, name, parameter.type));
    const op::AdamW update{.beta1 = settings_.beta1,
                           .beta2 = settings_.beta2,
                           .epsilon = settings_.epsilon,
                           .salt = Random(settings_.seed, "rounding of " + names[0]).bits()};
    const Tensors updated = graph.add(update, operands, std::vector(names.size(), parameter.type));
    for (std::size_t i = 0; i < names.size(); ++i) graph.output(names[i], updated[i]);
  }
}

void Optimizer::swap_averages() {
  if (!settings_.ema_decay) return;
  for (const Parameters* model : models_) {
    for (const Parameter& parameter : model->all()) {
      const std::vector<std::string> names = state_of(parameter);
      const Array weight = engine_->read(names[0]);
      engine_->write(names[0], engine_->read(names[3]), parameter.buffer.axes);
      engine_->write(names[3], weight, parameter.buffer.axes);
    }
  }
}

void Optimizer::finish() {
  update_.clear();
  swap_averages();
  engine_->release("gradient/");
  for (const std::string_view prefix : kStatePrefixes) engine_->release(prefix);
}

Reading Optimizer::update(const std::vector<double>& learning_rates) {
  for (std::size_t i = 0; i < models_.size(); ++i)
    engine_->write(rate_buffer(*models_[i]), Array::scalar(static_cast<float>(learning_rates.at(i))));
  if (update_.empty()) prepare();
  for (const auto& program : update_) program->run();
  return engine_->start_reading(kNorm);
}

}  // namespace brume
