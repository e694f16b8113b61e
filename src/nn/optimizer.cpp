#include "nn/optimizer.h"

#include <cmath>
#include <format>
#include <limits>
#include <ranges>

#include "engine/memory.h"
#include "graph/formulas.h"
#include "graph/gradients.h"
#include "nn/update_rule.h"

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
std::string sum_buffer(std::size_t number, std::string_view program) {
  return std::format("optimizer/sum{}/{}", number, program);
}

Tensor scalar_input(Graph& graph, const Parameters& model, int number) {
  using enum op::AdamW::Scalar;
  const DType other = number == Key ? DType::U32 : DType::F32;
  return graph.input(scalar_buffer(model, number), {number == Apply ? DType::Bool : other, {}});
}

Tensor total(const Tensors& scalars) {
  Tensors rows;
  for (const Tensor x : scalars) rows.push_back(x.reshape({1}));
  return sum(concat(rows, 0));
}

// 1 - beta^steps. Where that would cancel in float32, it comes from its series.
Tensor bias_correction(double beta, Tensor steps) {
  const Tensor x = steps * std::max(std::log(beta), -100.0);
  return where(less(x, -0.01), 1 - exp(x), x * (-1 - x * (0.5 + x / 6)));
}

}  // namespace

Optimizer::Optimizer(Engine& engine, std::vector<const Parameters*> models, const OptimizerSettings& settings)
    : engine_(&engine),
      models_(std::move(models)),
      settings_(settings),
      rule_(make_update_rule(settings.kind)) {
  for (const Parameters* model : models_)
    for (const Parameter& parameter : model->all()) parameters_.push_back(&parameter);
}

Optimizer::~Optimizer() = default;

Footprint Optimizer::prepare() {
  if (update_.empty()) {
    Graph scalars("gradient_norm");
    build_scalars(scalars);
    update_.push_back(engine_->compile(scalars));

    Graph last("conclusion");
    std::vector<Tensors> sums;  // of each kind, from each program
    for (const Parameters* model : models_) {
      for (std::size_t first = 0; first < model->all().size(); first += kWeightsInProgram) {
        Graph graph(std::format("update_{}", update_.size()));
        build_update(graph, *model, first);
        update_.push_back(engine_->compile(graph));
        for (std::size_t i = 0; graph.outputs().contains(sum_buffer(i, graph.name())); ++i) {
          if (i == sums.size()) sums.emplace_back();
          sums[i].push_back(last.input(sum_buffer(i, graph.name()), {}));
        }
      }
    }
    if (!sums.empty()) {
      rule_->conclude(settings_, {std::from_range, std::views::transform(sums, total)},
                      scalar_input(last, *models_.front(), op::AdamW::Apply));
      update_.push_back(engine_->compile(last));
    }
  }
  return combined(std::vector(std::from_range, std::views::transform(update_, &Program::footprint)));
}

// The weight, the rule's buffers and the average.
std::vector<StateBuffer> Optimizer::state_of(const Parameter& parameter) const {
  std::vector state{beside(parameter, "")};
  state.append_range(rule_->state_of(parameter));
  state.front().copies = parameter.buffer.name;
  if (settings_.ema_decay)
    state.emplace_back(beside(parameter, kAveragePrefix)).copies = parameter.buffer.name;
  return state;
}

std::vector<StateBuffer> Optimizer::all_state() const {
  std::vector<StateBuffer> state = rule_->shared_state();
  state.push_back({{.name = kSteps}, {DType::I32, {}}});
  for (const Parameter* parameter : parameters_) state.append_range(state_of(*parameter));
  return state;
}

TensorTypes Optimizer::state() const {
  TensorTypes types;
  for (const StateBuffer& state : all_state()) types[state.buffer.name] = state.type;
  return types;
}

TensorTypes Optimizer::weights() const {
  TensorTypes types;
  for (const Parameter* parameter : parameters_) types[parameter->buffer.name] = parameter->type;
  return types;
}

void Optimizer::start_from(const BufferReader& read) {
  for (const Parameter* parameter : parameters_) parameter->write(*engine_, read(parameter->buffer.name));
  start();
}

void Optimizer::start() {
  for (const auto& [buffer, type, copies] : all_state()) {
    if (copies.empty()) {
      engine_->write_zeros(buffer.name, type, buffer.axes);
    } else if (copies != buffer.name) {
      engine_->write(buffer.name, engine_->read(copies), buffer.axes);
    }
  }
  clear_gradients();
}

void Optimizer::resume(const BufferReader& read) {
  for (const StateBuffer& state : all_state())
    engine_->write(state.buffer.name, read(state.buffer.name), state.buffer.axes);
  clear_gradients();
}

void Optimizer::clear_gradients() {
  engine_->write_zeros(kLoss, {});
  if (!settings_.accumulates) return;  // they are never read before they are set
  for (const Parameter* parameter : parameters_)
    engine_->write_zeros(gradient_buffer(*parameter), gradient_type(*parameter), parameter->buffer.axes);
}

std::string Optimizer::gradient_buffer(const Parameter& parameter) {
  return std::string(kGradientPrefix) + parameter.buffer.name;
}

TensorType Optimizer::gradient_type(const Parameter& parameter) const {
  return {settings_.accumulates ? DType::F32 : parameter.type.dtype, parameter.type.shape};
}

Tensor Optimizer::gradient_in(Graph& graph, const Parameter& parameter) const {
  return graph.input(beside(parameter, kGradientPrefix).buffer, gradient_type(parameter));
}

Tensor Optimizer::clipped(Tensor gradient) const {
  const std::optional<double> most = settings_.max_grad_value;
  return most ? clamp(gradient, -*most, *most) : gradient;
}

void Optimizer::add_gradients(Tensor loss) const {
  Graph& graph = loss.graph();
  const Tensor keep = less(0.0, graph.input(kKeep, {}));
  const auto gather = [&](const op::Input& buffer, Tensor more) {
    if (settings_.accumulates)
      more = where(keep, graph.input(buffer, {DType::F32, more.shape()}), 0.0) + more;
    graph.output(buffer.name, more, buffer.axes);
  };
  gather({.name = kLoss}, loss);
  Tensors weights;
  for (const Parameter* parameter : parameters_) weights.push_back((*parameter)(graph));
  differentiate(loss, weights, [&](std::size_t i, Tensor gradient) {
    gather(beside(*parameters_[i], kGradientPrefix).buffer, gradient);
  });
}

void Optimizer::begin_batch(bool first_of_step) {
  if (settings_.accumulates) engine_->write(kKeep, Array::scalar(first_of_step ? 0.0F : 1.0F));
}

void Optimizer::build_scalars(Graph& graph) const {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto norm_of = [&](bool clips) {
    Tensors squares;
    for (const Parameter* parameter : parameters_) {
      const Tensor raw = gradient_in(graph, *parameter);
      const Tensor gradient = (clips ? clipped(raw) : raw).to(DType::F32);
      squares.push_back(sum(gradient * gradient));
    }
    return where(less(graph.input(kLoss, {}), kInfinity), sqrt(total(squares)), kInfinity);
  };
  const Tensor norm = norm_of(false);  // in which no clipping hides an infinity
  graph.output(kNorm, norm);

  using enum op::AdamW::Scalar;
  Tensors scalars(ScalarCount);
  const Tensor before = graph.input(kSteps, {DType::I32, {}});
  const Tensor steps = (before + 1).to(DType::F32);
  scalars[Apply] = less(norm, kInfinity);
  scalars[Key] = bitcast(before, DType::U32) * 0x9e3779b9U;  // the golden ratio spreads the steps' keys apart
  const Tensor left = settings_.max_grad_value ? norm_of(true) : norm;
  scalars[GradientScale] =
      settings_.max_grad_norm ? minimum(*settings_.max_grad_norm / (left + 1e-6), 1) : graph.fill(1);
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
  StepScalars scalars{.rate = graph.input(rate_buffer(model), {}),
                      .steps = graph.input(kSteps, {DType::I32, {}}).to(DType::F32)};
  for (int i = 0; i < op::AdamW::ScalarCount; ++i) scalars.adam.push_back(scalar_input(graph, model, i));
  std::vector<Tensors> sums;  // of each kind, from each weight
  for (const Parameter& parameter :
       model.all() | std::views::drop(first) | std::views::take(kWeightsInProgram)) {
    const Tensor gradient = clipped(gradient_in(graph, parameter));
    const Tensors terms = rule_->update(parameter, {settings_, scalars, gradient, state_of(parameter)});
    sums.resize(terms.size());
    for (auto [kind, term] : std::views::zip(sums, terms)) kind.push_back(term);
  }
  for (std::size_t i = 0; i < sums.size(); ++i) graph.output(sum_buffer(i, graph.name()), total(sums[i]));
}

void Optimizer::swap_averages() {
  if (!settings_.ema_decay) return;
  for (const Parameter* parameter : parameters_) {
    const op::Input& own = parameter->buffer;
    const std::string average = beside(*parameter, kAveragePrefix).buffer.name;
    const Array weight = engine_->read(own.name);
    engine_->write(own.name, engine_->read(average), own.axes);
    engine_->write(average, weight, own.axes);
  }
}

void Optimizer::finish() {
  update_.clear();
  swap_averages();
  engine_->release(kGradientPrefix);
  for (const std::string_view prefix : kStatePrefixes) engine_->release(prefix);
}

Reading Optimizer::update(const std::vector<double>& learning_rates) {
  for (std::size_t i = 0; i < models_.size(); ++i)
    engine_->write(rate_buffer(*models_[i]), Array::scalar(static_cast<float>(learning_rates.at(i))));
  if (update_.empty()) prepare();
  for (const auto& program : update_) program->run();
  return engine_->start_reading(kNorm);
}

Reading Optimizer::largest_gradient() {
  constexpr auto kLargest = "largest_gradient";
  if (!largest_) {
    Graph graph(kLargest);
    Tensor largest = graph.fill(0);
    for (const Parameter* parameter : parameters_) {
      const Tensor gradient = gradient_in(graph, *parameter).to(DType::F32);
      const Tensor own =
          reduce(Reduction::Max, maximum(gradient, 0.0 - gradient), axis_range(0, gradient.rank()));
      largest = maximum(largest, own.reshape({}));
    }
    graph.output(kLargest, largest);
    largest_ = engine_->compile(graph);
  }
  largest_->run();
  return engine_->start_reading(kLargest);
}

void Optimizer::release_gradients() {
  if (settings_.accumulates) return;
  for (const Parameters* model : models_)
    engine_->release(std::format("{}{}/", kGradientPrefix, model->model()));
}

std::optional<Reading> Optimizer::found_rate() {
  return rule_->found_rate().transform(
      [&](const std::string& buffer) { return engine_->start_reading(buffer); });
}

}  // namespace brume
